package text

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
)

const replyNoGroup = "CLIENT_ERROR this server is in no replication group\r\n"

func replicationVerbs() []verb {
	return []verb{
		{name: "switchover", usage: "[<ip:port>]", maxArgs: 1, strict: true, admin: true, run: (*Codec).switchover},
		{name: "replicate", usage: "<version> <argument>...", minArgs: 1, maxArgs: -1, admin: true, run: (*Codec).replicate},
	}
}

// refuseWrite answers a write that only the group's master could take. A client
// resends all that lies behind a refusal, so none of that may run here. One that
// said noreply must hear too, and is out of step from then on.
func (c *Codec) refuseWrite(status engine.Status) protocol.Step {
	line := "SERVER_ERROR no master is taking writes\r\n"
	if status == protocol.Moved {
		line = c.Refusal()
	} else if !c.noreply || c.pipe.state != pipeClosed {
		return c.reply(line)
	}
	if c.pipe.state == pipeOpen {
		c.pipe.replies++
		c.closePipe(append(c.pipe.held, line...), replyEnd)
	} else {
		c.Out.String(line)
	}
	return protocol.Close
}

func (c *Codec) switchover(args [][]byte) protocol.Step {
	if c.Server.Replication == nil {
		return c.reply(replyNoGroup)
	}
	to := firstWord(args)
	return c.offWorker(func(server *protocol.Server) string {
		master, err := server.Replication.Switchover(to)
		if err != nil {
			return "SERVER_ERROR " + err.Error() + crlf
		}
		return "OK " + master + crlf
	})
}

// linkStream has the connection until it closes.
type linkStream struct{ protocol.Link }

func (c *Codec) replicate(args [][]byte) protocol.Step {
	switch {
	case c.Server.Config.ForbidDump:
		return c.reply("CLIENT_ERROR replicate not allowed\r\n")
	case c.Server.Replication == nil:
		return c.reply(replyNoGroup)
	case !c.canWait():
		return c.reply(replyCannotWait)
	}
	link, err := c.Server.Replication.Attach(c.Session, args)
	if err != nil {
		return c.reply("SERVER_ERROR " + err.Error() + crlf)
	}
	c.longReply()
	c.stream, c.Replicating = linkStream{link}, true
	return protocol.Next
}

func (l linkStream) step(*Codec) protocol.Step { return l.Step() }

func (l linkStream) abandon(c *Codec) {
	c.Replicating = false
	l.Close()
}
