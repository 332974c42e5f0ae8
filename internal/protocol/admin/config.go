package admin

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// The ways in which a setting refuses a value. Any other error is the server's fault.
var (
	errBadValue   = errors.New("bad value")
	errOutOfRange = errors.New("the value is out of range")
)

// setting is something that "config" reads and changes while the server runs.
type setting struct {
	name string
	get  func() string
	set  func(value string) error
}

func (a *Admin) config(c *text.Codec, args [][]byte) protocol.Step {
	name, settings := string(args[0]), a.settings()
	i := slices.IndexFunc(settings, func(s setting) bool { return s.name == name })
	switch {
	case name == "get":
		return a.configGet(c, args[1:])
	case i < 0 || len(args) > 2:
		return c.Reply(replyBadFormat)
	case len(args) == 1:
		c.LongReply().String(name + " " + settings[i].get() + crlf + replyEnd)
		return protocol.Next
	case c.Session().Cache.Role != auth.Full:
		return c.ReplyStatus(cache.Denied)
	}
	c.Session().Cache.ChargeWholeCache()
	switch err := settings[i].set(string(args[1])); {
	case err == nil:
		return c.Reply(replyEnd)
	case errors.Is(err, report.ErrMalformed), errors.Is(err, errBadValue), errors.Is(err, errOutOfRange):
		return replyClientError(c, err)
	default:
		return c.Reply("SERVER_ERROR " + err.Error() + crlf)
	}
}

func (a *Admin) settings() []setting {
	limits := a.Cache.Limits()
	settings := []setting{
		numeric("memlimit", limits.MemoryBytes>>20, a.setMemoryLimit),
		numeric("sticky_limit", limits.StickyBytes>>20, a.setStickyLimit),
		numeric("maxconns", a.Reports.Listener.Stats().Limit, a.setMaxConnections),
		numeric("verbosity", int64(a.Hub.Verbosity.Load()), a.setVerbosity),
		a.maxElements("max_list_size", engine.List),
		a.maxElements("max_set_size", engine.Set),
		a.maxElements("max_map_size", engine.Map),
		a.maxElements("max_btree_size", engine.BTree),
		// Arcus counts an element's line end as part of it.
		numeric("max_element_bytes", int64(limits.MaxElementBytes+len(crlf)), a.setMaxElementBytes),
		numeric("scrub_count", a.Cache.Jobs.ScrubCount.Load(), a.setScrubCount),
		numeric("max_stats_prefixes", a.Reports.MaxPrefixes.Load(), func(n int64) error { a.Reports.MaxPrefixes.Store(n); return nil }),
	}
	if a.Cluster == nil {
		return settings
	}
	timeout, failStop := a.Cluster.Heartbeat()
	return append(settings, setting{"zkfailstop", a.failStop, a.setFailStop},
		milliseconds("hbtimeout", timeout, a.Cluster.SetBeatTimeout), milliseconds("hbfailstop", failStop, a.Cluster.SetBeatFailStop))
}

// numeric makes a setting of a number from 0 to 2^32-1.
func numeric(name string, value int64, set func(int64) error) setting {
	return setting{name, func() string { return strconv.FormatInt(value, 10) }, func(word string) error {
		n, err := strconv.ParseInt(word, 10, 64)
		if err != nil || n < 0 || n > math.MaxUint32 {
			return report.ErrMalformed
		}
		return set(n)
	}}
}

func milliseconds(name string, value time.Duration, set func(time.Duration) bool) setting {
	return numeric(name, value.Milliseconds(), func(ms int64) error {
		if !set(time.Duration(ms) * time.Millisecond) {
			return errBadValue
		}
		return nil
	})
}

func (a *Admin) setMemoryLimit(mib int64) error {
	return a.Cache.ChangeLimits(func(limits *engine.Limits) error {
		limits.MemoryBytes = mib << 20
		if mib == 0 || limits.MemoryBytes < max(a.Cache.Stats().UsedBytes, limits.StickyBytes) {
			return errBadValue
		}
		return nil
	})
}

func (a *Admin) setStickyLimit(mib int64) error {
	return a.Cache.ChangeLimits(func(limits *engine.Limits) error {
		limits.StickyBytes = mib << 20
		if limits.StickyBytes < a.Cache.Stats().StickyBytes || limits.StickyBytes > limits.MemoryBytes {
			return errBadValue
		}
		return nil
	})
}

func (a *Admin) setMaxConnections(n int64) error {
	const most = 1_000_000
	open := a.Reports.Listener.Stats().Open
	if n <= open+open/10 || n > most || !a.Life.SetMaxConnections(int(n)) {
		return errOutOfRange
	}
	return nil
}

func (a *Admin) setVerbosity(level int64) error {
	if level > 2 {
		return errors.New("cannot change the verbosity over the limit")
	}
	a.Hub.Verbosity.Store(int32(level))
	return nil
}

// maxElements makes the setting of a collection type's capacity, which only grows.
func (a *Admin) maxElements(name string, t engine.Type) setting {
	const most = 1_000_000
	return setting{name, func() string { return strconv.Itoa(a.Cache.Limits().MaxElements[t]) }, func(word string) error {
		n, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return report.ErrMalformed
		}
		if n < 0 || n > most {
			n = most
		}
		return a.Cache.ChangeLimits(func(limits *engine.Limits) error {
			if int(n) <= limits.MaxElements[t] {
				return errBadValue
			}
			limits.MaxElements[t] = int(n)
			return nil
		})
	}}
}

func (a *Admin) setMaxElementBytes(n int64) error {
	if n < 1<<10 || n > 32<<10 {
		return errBadValue
	}
	return a.Cache.ChangeLimits(func(limits *engine.Limits) error {
		limits.MaxElementBytes = int(n) - len(crlf)
		return nil
	})
}

func (a *Admin) setScrubCount(n int64) error {
	if n < 16 || n > 320 {
		return errBadValue
	}
	a.Cache.Jobs.ScrubCount.Store(n)
	return nil
}

func (a *Admin) failStop() string {
	if a.Cluster.FailStop() {
		return "on"
	}
	return "off"
}

func (a *Admin) setFailStop(word string) error {
	if word != "on" && word != "off" {
		return errBadValue
	}
	a.Cluster.SetFailStop(word == "on")
	return nil
}
