// Package admin has the text commands that are not about one key: flushes, stats,
// settings, scans, dumps, watchers, and those that steer a cluster. None of them is
// on the request path, so they may allocate. They may not wait.
package admin

import (
	"bytes"
	"errors"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/cluster/replication"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
	"github.com/quiver-cache/quiver/internal/security/certs"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

const (
	crlf = "\r\n"

	replyOK        = "OK\r\n"
	replyEnd       = "END\r\n"
	replyError     = "ERROR\r\n"
	replyBadFormat = "CLIENT_ERROR bad command line format\r\n"
)

// Life is the life cycle of a server, as far as a command can see or change it. No method waits.
type Life interface {
	// Ready reports whether the server wants traffic.
	Ready() bool
	// Shutdown asks the process to exit.
	Shutdown()
	// ShutdownAfter leaves the cluster, stops listening, and asks the process to exit
	// after the delay. It replaces an earlier request, or reports false if that is about due.
	ShutdownAfter(delay time.Duration) bool
	// SetMaxConnections reports false if the server cannot serve so many.
	SetMaxConnections(n int) bool
}

// WhenDrained is the delay of a shutdown that waits for clients to stop leaving.
const WhenDrained time.Duration = -1

// Admin is the parts of a server that the commands use. All workers share it.
type Admin struct {
	Config  *config.Config
	Hub     *observe.Hub
	Cache   *cache.Cache
	Reports *report.Source
	Life    Life
	// Each of these is nil if the server does without it.
	Certs   *certs.Store
	Cluster *cluster.Node
	Group   *replication.Group

	verbs *text.Verbs
}

// Verbs returns all text commands: the data commands, and these. Call it once.
func (a *Admin) Verbs() *text.Verbs {
	a.verbs = text.NewVerbs(text.Topic{Name: "admin", Verbs: a.adminVerbs()}, text.Topic{Name: "replication", Verbs: a.replicationVerbs()})
	return a.verbs
}

func (a *Admin) adminVerbs() []text.Verb {
	return []text.Verb{
		{Name: "version", Run: a.version},
		{Name: "quit", Run: func(c *text.Codec, _ [][]byte) protocol.Step { return c.Session().QuitCommand() }},
		{Name: "flush_all", Usage: "[<delay>] [noreply]", MaxArgs: 2, Noreply: true, Run: a.flushAll},
		{Name: "verbosity", Usage: "<level> [noreply]", MinArgs: 1, MaxArgs: 2, Noreply: true, Admin: true, Run: a.verbosity},
		{Name: "stats", Usage: "[<group> [<argument>...]]", MaxArgs: -1, LongLine: true, Run: a.stats},
		{Name: "ready", Run: a.ready},
		{Name: "cache_memlimit", Usage: "<MiB> [noreply]", MinArgs: 1, MaxArgs: 2, Noreply: true, Admin: true, Run: a.cacheMemlimit},
		{Name: "shutdown", Usage: "[graceful|<seconds>]", MaxArgs: 1, Admin: true, Run: a.shutdown},
		{Name: "flush_prefix", Usage: "<prefix>|<null> [<delay>] [noreply]", MinArgs: 1, MaxArgs: 3, Noreply: true, Run: a.flushPrefix},
		{Name: "local", Strict: true, Run: a.local},
		{Name: "config", Usage: "<name> [<value>]", MinArgs: 1, MaxArgs: -1, Run: a.config},
		{Name: "scan", Usage: scanUsage, MinArgs: 2, MaxArgs: 8, Strict: true, Run: a.scan},
		{Name: "scrub", Usage: "[stale]", MaxArgs: 1, Admin: true, Run: a.scrub},
		{Name: "dump", Usage: "start key [<prefix>] <path>\nstop", MinArgs: 1, MaxArgs: 4, Strict: true, Admin: true, Run: a.dump},
		{Name: "snapshot", Usage: "dump|restore|add", MinArgs: 1, MaxArgs: 1, Strict: true, Run: a.snapshot},
		{Name: "cmdlog", Usage: cmdlogUsage, MaxArgs: 2, Strict: true, Admin: true, Run: a.cmdlog},
		{Name: "lqdetect", Usage: lqdetectUsage, MaxArgs: 2, Strict: true, Admin: true, Run: a.lqdetect},
		{Name: "watch", Usage: "[fetchers] [mutations] [evictions] [deletions] [connevents]", MaxArgs: -1, Admin: true, Run: a.watch},
		{Name: "lru_crawler", Usage: crawlerUsage, MinArgs: 1, MaxArgs: 3, Noreply: true, Admin: true, Run: a.lruCrawler},
		{Name: "lru", Usage: "tune|mode|temp_ttl <argument>...", MinArgs: 2, MaxArgs: -1, Admin: true, Run: a.lru},
		{Name: "slabs", Usage: "automove <argument>...", MinArgs: 2, MaxArgs: -1, Noreply: true, Admin: true, Run: a.slabs},
		{Name: "refresh_certs", MaxArgs: 1, Noreply: true, Admin: true, Run: a.refreshCerts},
		{Name: "zkensemble", Usage: "get|set <host:port,...>|rejoin", MinArgs: 1, MaxArgs: 2, Admin: true, Run: a.zkEnsemble},
		{Name: "drain", Strict: true, Admin: true, Run: a.drain},
		{Name: "sasl", Usage: "mech\nauth [<mechanism>] <bytes>", MaxArgs: -1, Run: (*text.Codec).SASL},
		{Name: "help", Usage: "[<topic>|<command>]", MaxArgs: 1, Run: a.help},
	}
}

func (a *Admin) version(c *text.Codec, _ [][]byte) protocol.Step {
	return c.Reply("VERSION " + c.Session().Dialect.Version + crlf)
}

func (a *Admin) flushAll(c *text.Codec, args [][]byte) protocol.Step {
	delay, ok := int64(0), true
	if len(args) > 0 {
		delay, ok = c.ParseExptime(args[0])
	}
	if !ok || delay < 0 && !c.Session().Dialect.NegativeFlushDelay {
		return c.Reply(c.Session().Dialect.BadFlushDelay)
	}
	flush := protocol.Flush{Delay: max(delay, 0), Local: func() engine.Status { return c.Session().Cache.Flush(delay) }, Reply: c.ReplyStatus}
	return flush.Start(c.Session())
}

func (a *Admin) local(c *text.Codec, _ [][]byte) protocol.Step {
	c.Session().LocalFlushes = true
	return c.Reply(replyOK)
}

// maxVerbosity traces the state machine.
const maxVerbosity = 3

func (a *Admin) verbosity(c *text.Codec, args [][]byte) protocol.Step {
	level, ok := wire.ParseUint32(args[0])
	if !ok {
		return c.Reply(replyBadFormat)
	}
	a.Hub.Verbosity.Store(int32(min(level, maxVerbosity)))
	return c.Reply(replyOK)
}

func (a *Admin) ready(c *text.Codec, _ [][]byte) protocol.Step {
	if !a.Life.Ready() {
		return c.Reply("NOT_READY\r\n")
	}
	return c.Reply("READY\r\n")
}

func (a *Admin) cacheMemlimit(c *text.Codec, args [][]byte) protocol.Step {
	const leastMiB, mostMiB = 8, 1_000_000_000
	mib, ok := wire.ParseUint32(args[0])
	switch {
	case !ok:
		return c.Reply(replyError)
	case mib < leastMiB:
		return c.Reply("MEMLIMIT_TOO_SMALL cannot set maxbytes to less than 8m\r\n")
	case mib > mostMiB:
		return c.Reply("MEMLIMIT_ADJUST_FAILED input value is megabytes not bytes\r\n")
	}
	c.Session().Cache.ChargeWholeCache()
	err := a.Cache.ChangeLimits(func(limits *engine.Limits) error {
		limits.MemoryBytes = int64(mib) << 20
		if limits.MemoryBytes < limits.StickyBytes {
			return errors.New("the sticky limit is higher")
		}
		return nil
	})
	if err != nil {
		return c.Reply("MEMLIMIT_ADJUST_FAILED " + err.Error() + crlf)
	}
	return c.Reply(replyOK)
}

// shutdown has memcached's form, which closes at once without a reply, and
// Arcus's, which answers and lets clients leave first.
func (a *Admin) shutdown(c *text.Codec, args [][]byte) protocol.Step {
	const maxSeconds = 600
	switch {
	case !a.Config.AllowShutdown:
		return c.Reply("SERVER_ERROR: shutdown not enabled\r\n")
	case len(args) == 0 && c.Session().Dialect.DrainingShutdown:
		return a.shutdownAfter(c, WhenDrained)
	case len(args) == 0 || string(args[0]) == "graceful":
		a.Life.Shutdown()
		return c.Session().Quit()
	}
	switch seconds, ok := wire.ParseInt(args[0]); {
	case !ok:
		return c.Reply(c.Session().Dialect.BadShutdown)
	case seconds < 0 || seconds > maxSeconds:
		return c.Reply("CLIENT_ERROR invalid arguments\r\n")
	default:
		return a.shutdownAfter(c, time.Duration(seconds)*time.Second)
	}
}

func (a *Admin) shutdownAfter(c *text.Codec, delay time.Duration) protocol.Step {
	if !a.Life.ShutdownAfter(delay) {
		return c.Reply("DENIED\r\n")
	}
	return c.Reply(replyOK)
}

func replyClientError(c *text.Codec, err error) protocol.Step {
	return c.Reply("CLIENT_ERROR " + err.Error() + crlf)
}

func (a *Admin) flushPrefix(c *text.Codec, args [][]byte) protocol.Step {
	const maxPrefixBytes = 250
	delay, ok := int64(0), true
	if len(args) > 1 {
		delay, ok = c.ParseExptime(args[1])
	}
	switch {
	case len(args[0]) > maxPrefixBytes:
		return c.Reply("CLIENT_ERROR too long prefix name\r\n")
	case !ok || delay < 0:
		return c.Reply(replyBadFormat)
	}
	flush := protocol.Flush{Prefix: bytes.Clone(args[0]), Delay: delay}
	flush.Local = func() engine.Status { return c.Session().Cache.FlushPrefix(keytext.ParsePrefix(flush.Prefix), delay) }
	flush.Reply = func(status engine.Status) protocol.Step {
		if status == cache.Forbidden {
			return c.Reply("CLIENT_ERROR flush_prefix not allowed\r\n")
		}
		return c.ReplyStatus(status)
	}
	return flush.Start(c.Session())
}
