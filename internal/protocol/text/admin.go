package text

import (
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

func adminVerbs() []verb {
	return []verb{
		{name: "version", run: (*Codec).version},
		{name: "quit", run: func(*Codec, [][]byte) protocol.Step { return protocol.Close }},
		{name: "flush_all", usage: "[<delay>] [noreply]", maxArgs: 2, noreply: true, run: (*Codec).flushAll},
		{name: "verbosity", usage: "<level> [noreply]", minArgs: 1, maxArgs: 2, noreply: true, admin: true, run: (*Codec).verbosity},
		{name: "stats", usage: "[<group> [<argument>...]]", maxArgs: -1, longLine: true, run: (*Codec).stats},
		{name: "ready", run: (*Codec).ready},
		{name: "cache_memlimit", usage: "<MiB> [noreply]", minArgs: 1, maxArgs: 2, noreply: true, admin: true, run: (*Codec).cacheMemlimit},
		{name: "shutdown", usage: "[graceful|<seconds>]", maxArgs: 1, admin: true, run: (*Codec).shutdown},
	}
}

func (c *Codec) version([][]byte) protocol.Step {
	return c.reply("VERSION " + c.Dialect.Version + crlf)
}

func (c *Codec) flushAll(args [][]byte) protocol.Step {
	delay, ok := int64(0), true
	if len(args) > 0 {
		delay, ok = parseExptime(args[0])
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
		limits.MemoryBytes = int64(mib) << 20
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
	arcus := c.Server.Config.Dialect == config.Arcus
	switch {
	case !c.Server.Config.AllowShutdown:
		return c.reply("SERVER_ERROR: shutdown not enabled\r\n")
	case len(args) == 0 && arcus:
		return c.shutdownAfter(protocol.WhenDrained)
	case len(args) == 0 || string(args[0]) == "graceful":
		c.Server.Shutdown()
		return protocol.Close
	}
	switch seconds, ok := wire.ParseInt(args[0]); {
	case !ok && arcus:
		return c.reply(replyBadFormat)
	case !ok:
		return c.reply("CLIENT_ERROR invalid shutdown mode\r\n")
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

const replyError = "ERROR\r\n"
