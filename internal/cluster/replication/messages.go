package replication

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/wire"
)

// A link begins as a text connection:
//
//	replicate <version> <term> <member> <next copy> <held copy> <held term> <held position>
//	COPY | RESUME
//
// From then on the master sends a record stream with marks in it, and the
// replica sends acks.
const (
	linkVersion = 1

	replyCopy   = "COPY"
	replyResume = "RESUME"
)

// holding names what a node holds of its group's contents.
type holding struct {
	// Copy tells apart the copies that one member has made. It is 0 without a complete one.
	Copy uint64 `json:"copy"`
	// Term and Position say how far the copy has followed which master.
	Term     uint64 `json:"term"`
	Position uint64 `json:"position"`
}

// request is a replica's request to be served.
type request struct {
	term, member uint64
	// nextCopy numbers the copy, if the master will not go on from held.
	nextCopy uint64
	held     holding
}

func (r request) line() string {
	return fmt.Sprintf("replicate %d %d %d %d %d %d %d", linkVersion, r.term, r.member, r.nextCopy, r.held.Copy, r.held.Term, r.held.Position)
}

var errBadRequest = errors.New("malformed request to replicate")

func parseRequest(words [][]byte) (r request, err error) {
	var version uint64
	fields := []*uint64{&version, &r.term, &r.member, &r.nextCopy, &r.held.Copy, &r.held.Term, &r.held.Position}
	ok := true
	for i := 0; ok && i < min(len(words), len(fields)); i++ {
		*fields[i], ok = wire.ParseUint(words[i])
	}
	switch {
	case version > linkVersion:
		return request{}, fmt.Errorf("this master replicates in version %d, not %d", linkVersion, version)
	case !ok || version == 0 || len(words) != len(fields) || r.nextCopy == 0:
		return request{}, errBadRequest
	}
	return r, nil
}

// mark follows each batch of records.
type mark struct {
	// position is how much of the backlog has been sent, and head how much there was.
	position, head uint64
	// echo is 0 until the copy is complete. The replica acks a new value at once.
	echo uint64
}

func (m mark) appendTo(dst []byte) []byte {
	return record.AppendControl(dst, &record.Control{Kind: record.Position, Numbers: [4]uint64{m.position, m.head, m.echo}})
}

func markOf(c *record.Control) mark { return mark{c.Numbers[0], c.Numbers[1], c.Numbers[2]} }

// An ack is the position and the echo of the latest mark that was applied.
const ackBytes = 16

func (m mark) ack() []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, m.position), m.echo)
}

func parseAck(ack []byte) (position, echo uint64) {
	return binary.LittleEndian.Uint64(ack), binary.LittleEndian.Uint64(ack[8:])
}
