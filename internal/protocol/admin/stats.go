package admin

import (
	"errors"

	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
)

func (a *Admin) stats(c *text.Codec, args [][]byte) protocol.Step {
	r, err := a.Reports.Open(c.Session(), args)
	switch {
	case errors.Is(err, report.ErrUnknown):
		return c.Reply(c.Session().Dialect.UnknownStats)
	case err != nil:
		return replyClientError(c, err)
	case r.Ack != "":
		return c.Reply(r.Ack + crlf)
	}
	out := c.LongReply()
	return r.Start(func(name, value string) { out.String(r.Label + " " + name + " " + value + crlf) }, func(err error) protocol.Step {
		if err != nil {
			return replyClientError(c, err)
		}
		return c.Reply(replyEnd)
	})
}
