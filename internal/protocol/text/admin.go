package text

import (
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

func adminVerbs() []verb {
	return []verb{
		{name: "version", run: (*Codec).version},
		{name: "quit", run: func(*Codec, [][]byte) protocol.Step { return protocol.Close }},
		{name: "flush_all", usage: "[<delay>] [noreply]", maxArgs: 2, noreply: true, run: (*Codec).flushAll},
		{name: "verbosity", usage: "<level> [noreply]", minArgs: 1, maxArgs: 2, noreply: true, admin: true, run: (*Codec).verbosity},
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
