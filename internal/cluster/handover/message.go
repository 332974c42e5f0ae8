package handover

import (
	"time"

	"github.com/quiver-cache/quiver/internal/record"
)

// After the greeting of package peer, the source sends a stream of package record. Its own
// messages are control records, each alone in its frame. The receiver answers in lines.
//
//	hello       OK once the arcs are empty
//	records     no answer
//	heartbeat   no answer
//	round       OK once all before it is applied, or SWEEPING if Finish would still take long
//	end         OK once the keys may be served
//
// At any time the receiver may send ALIVE, or FAILED with a reason before it closes.
const (
	replyOK       = "OK"
	replySweeping = "SWEEPING"
	replyAlive    = "ALIVE"
	replyFailed   = "FAILED "
)

type messageKind uint8

const (
	hello messageKind = iota
	heartbeat
	round
	end
)

// message is what a source says besides its records.
type message struct {
	kind messageKind
	// A hello has these. The date is the source's.
	from    string
	attempt uint64
	date    time.Time
	// The others have the keys that the scan has sent this receiver, and its progress up to whole.
	keys, done uint64
}

func encodeMessage(m *message) []byte {
	c := record.Control{Kind: record.Header, Items: m.keys, Numbers: [4]uint64{uint64(m.kind), m.done}}
	if m.kind == hello {
		c.Numbers[2], c.Numbers[3], c.Data = m.attempt, uint64(m.date.UnixMilli()), []byte(m.from)
	}
	return record.AppendControl(nil, &c)
}

// parseMessage reports false for any other frame. An inflow refuses one that is a bad message.
func parseMessage(frame []byte) (m message, ok bool) {
	c, ok := record.ParseControl(frame)
	if !ok || c.Kind != record.Header || c.Numbers[0] > uint64(end) || c.Numbers[1] > whole {
		return m, false
	}
	m = message{kind: messageKind(c.Numbers[0]), keys: c.Items, done: c.Numbers[1]}
	if m.kind == hello {
		m.from, m.attempt, m.date = string(c.Data), c.Numbers[2], time.UnixMilli(int64(c.Numbers[3]))
	}
	return m, true
}
