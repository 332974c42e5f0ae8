package binary

import (
	"bytes"
	"errors"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// stat starts the report that the key names, as the words after "stats" would.
func (c *Codec) stat(r request) protocol.Step {
	var err error
	switch c.report, err = report.Open(c.Session, bytes.Fields(r.key)); {
	case errors.Is(err, report.ErrUnknown):
		c.answer(notFound)
	case errors.Is(err, report.ErrDenied):
		c.answer(refusal(protocol.Denied))
	case err != nil:
		c.answer(outcome{invalid.status, err.Error()})
	case c.report.Ack != "":
		c.conclude(engine.OK, 0)
	default:
		return protocol.Next
	}
	c.report = nil
	return protocol.Next
}

// continueReport sends a packet for each pair, and an empty one after the last.
func (c *Codec) continueReport() protocol.Step {
	step, done := c.report.Step(func(name, value string) {
		packet := c.appendHeader(c.Out.Text(), reply{key: len(name), value: len(value)})
		c.Out.SetText(append(append(packet, name...), value...))
	})
	if !done {
		return step
	}
	err := c.report.Err
	if c.report = nil; err != nil {
		return c.answer(outcome{invalid.status, err.Error()})
	}
	return c.conclude(engine.OK, 0)
}
