package binary

import (
	"bytes"
	"errors"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// stat starts the report that the key names, as the words after "stats" would.
func (c *Codec) stat(r request) protocol.Step {
	stats, err := c.reports.Open(c.session, bytes.Fields(r.key))
	switch {
	case errors.Is(err, report.ErrUnknown):
		return c.answer(notFound)
	case errors.Is(err, report.ErrDenied):
		return c.answer(refusal(cache.Denied))
	case err != nil || stats.Ack != "":
		return c.endStats(err)
	default:
		return stats.Start(c.appendStat, c.endStats)
	}
}

func (c *Codec) appendStat(name, value string) {
	packet := c.appendHeader(c.out.Text(), reply{key: len(name), value: len(value)})
	c.out.SetText(append(append(packet, name...), value...))
}

// endStats sends an empty packet after the last pair.
func (c *Codec) endStats(err error) protocol.Step {
	if err != nil {
		return c.answer(outcome{invalid.status, err.Error()})
	}
	return c.conclude(engine.OK, 0)
}
