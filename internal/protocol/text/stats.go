package text

import (
	"errors"

	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
)

func (c *Codec) stats(args [][]byte) protocol.Step {
	r, err := report.Open(c.Session, args)
	switch {
	case errors.Is(err, report.ErrUnknown):
		return c.reply(c.Dialect.UnknownStats)
	case err != nil:
		return c.replyClientError(err)
	case r.Ack != "":
		return c.reply(r.Ack + crlf)
	}
	c.longReply()
	c.stream = statsStream{r}
	return protocol.Next
}

type statsStream struct{ *report.Report }

func (statsStream) abandon(*Codec) {}

func (s statsStream) step(c *Codec) protocol.Step {
	step, done := s.Step(func(name, value string) {
		line := append(append(c.Out.Text(), s.Label...), ' ')
		line = append(append(line, name...), ' ')
		c.Out.SetText(append(append(line, value...), crlf...))
	})
	if !done {
		return step
	}
	if c.stream = nil; s.Err != nil {
		return c.replyClientError(s.Err)
	}
	return c.reply(replyEnd)
}
