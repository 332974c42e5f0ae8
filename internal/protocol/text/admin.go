package text

import (
	"errors"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

const replyError = "ERROR\r\n"

func adminVerbs() []verb {
	return []verb{
		{name: "version", run: (*Codec).version},
		{name: "quit", run: func(c *Codec, _ [][]byte) protocol.Step { return c.QuitCommand() }},
		{name: "flush_all", usage: "[<delay>] [noreply]", maxArgs: 2, noreply: true, run: (*Codec).flushAll},
		{name: "verbosity", usage: "<level> [noreply]", minArgs: 1, maxArgs: 2, noreply: true, admin: true, run: (*Codec).verbosity},
		{name: "stats", usage: "[<group> [<argument>...]]", maxArgs: -1, longLine: true, run: (*Codec).stats},
		{name: "ready", run: (*Codec).ready},
		{name: "cache_memlimit", usage: "<MiB> [noreply]", minArgs: 1, maxArgs: 2, noreply: true, admin: true, run: (*Codec).cacheMemlimit},
		{name: "shutdown", usage: "[graceful|<seconds>]", maxArgs: 1, admin: true, run: (*Codec).shutdown},
		{name: "flush_prefix", usage: "<prefix>|<null> [<delay>] [noreply]", minArgs: 1, maxArgs: 3, noreply: true, run: (*Codec).flushPrefix},
		{name: "config", usage: "<name> [<value>]", minArgs: 1, maxArgs: -1, run: (*Codec).config},
		{name: "scan", usage: scanUsage, minArgs: 2, maxArgs: 8, strict: true, run: (*Codec).scan},
		{name: "scrub", usage: "[stale]", maxArgs: 1, admin: true, run: (*Codec).scrub},
		{name: "dump", usage: "start key [<prefix>] <path>\nstop", minArgs: 1, maxArgs: 4, strict: true, admin: true, run: (*Codec).dump},
		{name: "snapshot", usage: "dump|restore", minArgs: 1, maxArgs: 1, strict: true, run: (*Codec).snapshot},
		{name: "cmdlog", usage: cmdlogUsage, maxArgs: 2, strict: true, admin: true, run: (*Codec).cmdlog},
		{name: "lqdetect", usage: lqdetectUsage, maxArgs: 2, strict: true, admin: true, run: (*Codec).lqdetect},
		{name: "watch", usage: "[fetchers] [mutations] [evictions] [deletions] [connevents]", maxArgs: -1, admin: true, run: (*Codec).watch},
		{name: "lru_crawler", usage: crawlerUsage, minArgs: 1, maxArgs: 3, noreply: true, admin: true, run: (*Codec).lruCrawler},
		{name: "lru", usage: "tune|mode|temp_ttl <argument>...", minArgs: 2, maxArgs: -1, admin: true, run: (*Codec).lru},
		{name: "slabs", usage: "automove <argument>...", minArgs: 2, maxArgs: -1, noreply: true, admin: true, run: (*Codec).slabs},
		{name: "refresh_certs", maxArgs: 1, noreply: true, admin: true, run: (*Codec).refreshCerts},
		{name: "zkensemble", usage: "get|set <host:port,...>|rejoin", minArgs: 1, maxArgs: 2, admin: true, run: (*Codec).zkEnsemble},
		{name: "help", usage: "[<topic>|<command>]", maxArgs: 1, run: (*Codec).help},
	}
}

func (c *Codec) version([][]byte) protocol.Step {
	return c.reply("VERSION " + c.Dialect.Version + crlf)
}

func (c *Codec) flushAll(args [][]byte) protocol.Step {
	delay, ok := int64(0), true
	if len(args) > 0 {
		delay, ok = c.parseExptime(args[0])
	}
	if !ok || delay < 0 && !c.Dialect.NegativeFlushDelay {
		return c.reply(c.Dialect.BadFlushDelay)
	}
	return c.replyStatus(c.Flush(delay))
}

// maxVerbosity traces the state machine.
const maxVerbosity = 3

func (c *Codec) verbosity(args [][]byte) protocol.Step {
	level, ok := wire.ParseUint32(args[0])
	if !ok {
		return c.reply(replyBadFormat)
	}
	c.Server.Verbosity.Store(int32(min(level, maxVerbosity)))
	return c.reply(replyOK)
}

func (c *Codec) ready([][]byte) protocol.Step {
	if !c.Server.Ready() {
		return c.reply("NOT_READY\r\n")
	}
	return c.reply("READY\r\n")
}

func (c *Codec) cacheMemlimit(args [][]byte) protocol.Step {
	const leastMiB, mostMiB = 8, 1_000_000_000
	mib, ok := wire.ParseUint32(args[0])
	switch {
	case !ok:
		return c.reply(replyError)
	case mib < leastMiB:
		return c.reply("MEMLIMIT_TOO_SMALL cannot set maxbytes to less than 8m\r\n")
	case mib > mostMiB:
		return c.reply("MEMLIMIT_ADJUST_FAILED input value is megabytes not bytes\r\n")
	}
	err := c.Server.ChangeLimits(func(limits *engine.Limits) error {
		if limits.MemoryBytes = int64(mib) << 20; limits.MemoryBytes < limits.StickyBytes {
			return errors.New("the sticky limit is higher")
		}
		return nil
	})
	if err != nil {
		return c.reply("MEMLIMIT_ADJUST_FAILED " + err.Error() + crlf)
	}
	return c.reply(replyOK)
}

// shutdown has memcached's form, which closes at once without a reply, and
// Arcus's, which answers and lets clients leave first.
func (c *Codec) shutdown(args [][]byte) protocol.Step {
	const maxSeconds = 600
	switch {
	case !c.Server.Config.AllowShutdown:
		return c.reply("SERVER_ERROR: shutdown not enabled\r\n")
	case len(args) == 0 && c.Dialect.DrainingShutdown:
		return c.shutdownAfter(protocol.WhenDrained)
	case len(args) == 0 || string(args[0]) == "graceful":
		c.Server.Shutdown()
		return c.Quit()
	}
	switch seconds, ok := wire.ParseInt(args[0]); {
	case !ok:
		return c.reply(c.Dialect.BadShutdown)
	case seconds < 0 || seconds > maxSeconds:
		return c.reply("CLIENT_ERROR invalid arguments\r\n")
	default:
		return c.shutdownAfter(time.Duration(seconds) * time.Second)
	}
}

func (c *Codec) shutdownAfter(delay time.Duration) protocol.Step {
	if !c.Server.ShutdownAfter(delay) {
		return c.reply("DENIED\r\n")
	}
	return c.reply(replyOK)
}

func (c *Codec) replyClientError(err error) protocol.Step {
	return c.reply("CLIENT_ERROR " + err.Error() + crlf)
}

func (c *Codec) flushPrefix(args [][]byte) protocol.Step {
	const maxPrefixBytes = 250
	delay, ok := int64(0), true
	if len(args) > 1 {
		delay, ok = c.parseExptime(args[1])
	}
	switch {
	case len(args[0]) > maxPrefixBytes:
		return c.reply("CLIENT_ERROR too long prefix name\r\n")
	case !ok || delay < 0:
		return c.reply(replyBadFormat)
	}
	status := c.FlushPrefix(keytext.ParsePrefix(args[0]), delay)
	if status == protocol.Forbidden {
		return c.reply("CLIENT_ERROR flush_prefix not allowed\r\n")
	}
	return c.replyStatus(status)
}

func (c *Codec) config(args [][]byte) protocol.Step {
	name := string(args[0])
	i := slices.IndexFunc(protocol.Tunables, func(t protocol.Tunable) bool { return t.Name == name && c.Server.Has(&t) })
	switch {
	case name == "get": // By this ElastiCache's clients know a plain server.
		return c.reply(replyError)
	case i < 0 || len(args) > 2:
		return c.reply(replyBadFormat)
	case len(args) == 1:
		c.longReply().String(name + " " + protocol.Tunables[i].Get(c.Server) + crlf + replyEnd)
		return protocol.Next
	case c.Role != auth.Full:
		return c.replyStatus(protocol.Denied)
	}
	switch err := protocol.Tunables[i].Set(c.Server, string(args[1])); {
	case err == nil:
		return c.reply(replyEnd)
	case errors.Is(err, protocol.ErrMalformed), errors.Is(err, protocol.ErrBadValue), errors.Is(err, protocol.ErrOutOfRange):
		return c.replyClientError(err)
	default:
		return c.reply("SERVER_ERROR " + err.Error() + crlf)
	}
}
