package workload

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A Source adds a request, or a batch that ends in one, to an Exchange. It
// returns false, having added nothing, when it has no more.
type Source func(*Exchange) bool

// An Exchange holds one connection's unsent requests and the replies it is owed.
type Exchange struct {
	// Out is what remains to be sent. The sender removes what it has sent.
	Out []byte
	// Due is when the requests now being added were meant to leave.
	Due time.Duration

	parts []part
	next  int // parts[:next] have arrived.
}

// maxHeadBytes is the length of the longest head, which is a VALUE line.
const maxHeadBytes = len("VALUE  0 1048576\r\n") + maxWebKeyBytes

// A part is a stretch of a reply: its head, then any body. In text, a CRLF ends the body.
type part struct {
	head    [maxHeadBytes]byte
	headLen uint8
	role    role
	packet  bool   // The part is a binary packet.
	orNext  bool   // Either this part or the next one arrives, never both.
	misses  uint16 // Keys that the request found absent, if it ends with this part.
	body    []byte
	due     time.Duration
	id      int
	onMiss  func(id int) // Set if the part is an item that may be absent.
}

type role uint8

const (
	closing     role = iota // The part completes a request.
	item                    // The part is a hit.
	closingItem             // The part is a hit that completes a request.
	unwanted                // Some servers send the part in spite of noreply.
)

// A Tally counts verified replies.
type Tally struct {
	Requests, Hits, Misses int64
	// Latency holds nanoseconds from when a request was due until its reply was read.
	Latency *hdrhistogram.Histogram
}

// NewHistogram returns a histogram of nanoseconds, up to a day, with three exact digits.
func NewHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(24*time.Hour), 3) }

// Owed returns how many parts of replies have yet to arrive.
func (e *Exchange) Owed() int { return len(e.parts) - e.next }

// expect adds a part, which is valid until the next call.
func (e *Exchange) expect(r role, head string) *part {
	if e.next > len(e.parts)/2 {
		e.parts, e.next = e.parts[:copy(e.parts, e.parts[e.next:])], 0
	}
	// Filling in the fields costs less than copying a whole part into place.
	e.parts = slices.Grow(e.parts, 1)[:len(e.parts)+1]
	p := &e.parts[len(e.parts)-1]
	p.role, p.due, p.body, p.onMiss = r, e.Due, nil, nil
	p.packet, p.orNext, p.misses = false, false, 0
	p.headLen = uint8(copy(p.head[:], head))
	return p
}

// extend adds to the part's head.
func (p *part) extend(b []byte) { p.headLen += uint8(copy(p.head[p.headLen:], b)) }

// orElse lets another reply end the request in place of the last part.
func (e *Exchange) orElse(head string) *part {
	e.parts[len(e.parts)-1].orNext = true
	return e.expect(closing, head)
}

// Verify checks data, read at time now, against what is owed, and returns how
// many bytes it has used. The caller offers the rest again when more has come.
func (e *Exchange) Verify(data []byte, now time.Duration, tally *Tally) (used int, err error) {
	for used < len(data) {
		rest := data[used:]
		if e.Owed() == 0 {
			return used, fmt.Errorf("wrong reply: got %.60q, which answers no request", rest)
		}
		p := &e.parts[e.next]
		head := p.head[:p.headLen]
		if !p.headMatches(rest) {
			if err := p.skip(rest, tally); err != nil {
				return used, err
			}
			e.next++
			continue
		}
		size := p.size()
		if len(rest) < size {
			break
		}
		if p.body != nil && !p.bodyMatches(rest[len(head):size]) {
			return used, fmt.Errorf("wrong reply: the data after %q is not what was stored", head)
		}
		p.count(now, tally)
		used += size
		e.next++
		if p.orNext {
			e.next++
		}
	}
	return used, nil
}

// headMatches reports whether got agrees with the head, as far as both go.
func (p *part) headMatches(got []byte) bool {
	n := min(int(p.headLen), len(got))
	if p.packet && n > casStart { // The server chooses CAS values, so any is right.
		copy(p.head[casStart:headerBytes], got[casStart:])
	}
	return bytes.Equal(got[:n], p.head[:n])
}

func (p *part) bodyMatches(got []byte) bool {
	return bytes.HasPrefix(got, p.body) && (p.packet || string(got[len(p.body):]) == "\r\n")
}

func (p *part) size() int {
	if p.body == nil || p.packet {
		return int(p.headLen) + len(p.body)
	}
	return int(p.headLen) + len(p.body) + 2
}

// skip accounts for a part in whose place something else has come.
func (p *part) skip(got []byte, tally *Tally) error {
	switch {
	case p.onMiss != nil:
		tally.Misses++
		p.onMiss(p.id)
	case p.role != unwanted && !p.orNext:
		if end := bytes.IndexByte(got, '\n'); end >= 0 && !p.packet {
			got = got[:end+1]
		}
		return fmt.Errorf("wrong reply: got %.80q, want %q", got, p.head[:p.headLen])
	}
	return nil
}

func (p *part) count(now time.Duration, tally *Tally) {
	if p.role == item || p.role == closingItem {
		tally.Hits++
	}
	if p.role == closing || p.role == closingItem {
		tally.Misses += int64(p.misses)
		tally.Requests++
		_ = tally.Latency.RecordValue(int64(now - p.due)) // No run outlasts the histogram's range.
	}
}
