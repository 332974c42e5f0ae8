package admin

import (
	"github.com/quiver-cache/quiver/internal/cluster/replication"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
)

const replyNoGroup = "CLIENT_ERROR this server is in no replication group\r\n"

func (a *Admin) replicationVerbs() []text.Verb {
	return []text.Verb{
		{Name: "switchover", Usage: "[<ip:port>]", MaxArgs: 1, Strict: true, Admin: true, Run: a.switchover},
		{Name: protocol.PeerCommand, Usage: "<version>", MinArgs: 1, MaxArgs: -1, Admin: true, Run: a.replicate},
	}
}

func (a *Admin) switchover(c *text.Codec, args [][]byte) protocol.Step {
	if a.Group == nil {
		return c.Reply(replyNoGroup)
	}
	to := firstWord(args)
	return a.offWorker(c, func() string {
		master, err := a.Group.Switchover(to)
		if err != nil {
			return "SERVER_ERROR " + err.Error() + crlf
		}
		return "OK " + master + crlf
	})
}

func (a *Admin) replicate(c *text.Codec, args [][]byte) protocol.Step {
	switch {
	case a.Config.ForbidDump:
		return c.Reply("CLIENT_ERROR replicate not allowed\r\n")
	case a.Group == nil:
		return c.Reply(replyNoGroup)
	case !c.Session().CanWait():
		return c.Reply(replyCannotWait)
	}
	if err := replication.CheckVersion(firstWord(args)); err != nil {
		return c.Reply("SERVER_ERROR " + err.Error() + crlf)
	}
	c.LongReply().String(replyOK)
	c.Session().TakeOver = c.Session().UntilRevoked(a.Group.Accept)
	return protocol.Detach
}
