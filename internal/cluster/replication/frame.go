package replication

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
	"github.com/quiver-cache/quiver/internal/record"
)

// A member opens a text connection to another, sends "replicate 2", and gets OK. From
// then on both send frames. The first is a Probe, which gets one answer, or a Follow.
//
//	0      1        4        8
//	│ kind │ length │ CRC-32C │ body
const (
	linkVersion    = 2
	frameHeadBytes = 8
	// maxBodyBytes has room for a step of a full copy, which ends with a whole record.
	maxBodyBytes = 4 * record.MaxFrameBytes
)

type frameKind uint8

const (
	// frameMessage is an envelope in JSON.
	frameMessage frameKind = 1 + iota
	// frameAck is an Ack, the one message that is frequent, as six numbers.
	frameAck
	// frameLog is the next bytes of the log. They may end in the middle of a change.
	frameLog
	// frameCopy is whole records of a full copy.
	frameCopy
	// frameCopied ends a full copy with the offset that it has reached.
	frameCopied
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errBadFrame = errors.New("the peer sent a malformed frame")
)

// CheckVersion returns an error that is fit to send, unless a peer's version is this server's.
func CheckVersion(version string) error {
	if version != strconv.Itoa(linkVersion) {
		return fmt.Errorf("this server replicates in version %d only", linkVersion)
	}
	return nil
}

// beginFrame appends a head, which endFrame completes once the body follows it.
func beginFrame(dst []byte) (_ []byte, start int) {
	return append(dst, make([]byte, frameHeadBytes)...), len(dst)
}

func endFrame(dst []byte, start int, kind frameKind) []byte {
	body := dst[start+frameHeadBytes:]
	le.PutUint32(dst[start:], uint32(kind)|uint32(len(body))<<8)
	le.PutUint32(dst[start+4:], crc32.Update(uint32(kind), castagnoli, body))
	return dst
}

func appendFrame(dst []byte, kind frameKind, body []byte) []byte {
	dst, start := beginFrame(dst)
	return endFrame(append(dst, body...), start, kind)
}

// frameReader reads frames from a buffered stream.
type frameReader struct {
	source io.Reader
	frame  []byte
}

// next returns a body that lasts until the next call.
func (r *frameReader) next() (frameKind, []byte, error) {
	r.frame = slices.Grow(r.frame[:0], frameHeadBytes)[:frameHeadBytes]
	if _, err := io.ReadFull(r.source, r.frame); err != nil {
		return 0, nil, err
	}
	length := int(le.Uint32(r.frame) >> 8)
	if length > maxBodyBytes {
		return 0, nil, errBadFrame
	}
	r.frame = slices.Grow(r.frame, length)[:frameHeadBytes+length]
	if _, err := io.ReadFull(r.source, r.frame[frameHeadBytes:]); err != nil {
		return 0, nil, err
	}
	return parseFrame(r.frame)
}

// parseFrame checks one frame that has at least its head.
func parseFrame(frame []byte) (frameKind, []byte, error) {
	kind, body := frameKind(frame[0]), frame[frameHeadBytes:]
	if int(le.Uint32(frame)>>8) != len(body) || crc32.Update(uint32(kind), castagnoli, body) != le.Uint32(frame[4:]) {
		return 0, nil, errBadFrame
	}
	return kind, body, nil
}

// envelope is a message with its sender's date.
type envelope struct {
	insync.Message
	UnixMilli int64 `json:"unix_ms"`
}

func appendMessage(dst []byte, msg *insync.Message, now time.Time) []byte {
	body, _ := json.Marshal(envelope{*msg, now.UnixMilli()}) // This type cannot fail.
	return appendFrame(dst, frameMessage, body)
}

// parseMessage accepts only the kinds that may come at that point.
func parseMessage(kind frameKind, body []byte, expected ...insync.Kind) (*envelope, error) {
	e := new(envelope)
	if kind != frameMessage || json.Unmarshal(body, e) != nil || !slices.Contains(expected, e.Kind) || !validMember(e.From) ||
		e.CAS > maxCAS || e.State != nil && e.State.History != 0 && !validState(e.State) {
		return nil, errBadFrame
	}
	return e, nil
}

func (r *frameReader) nextMessage(expected ...insync.Kind) (*envelope, error) {
	kind, body, err := r.next()
	if err != nil {
		return nil, err
	}
	return parseMessage(kind, body, expected...)
}

const ackBytes = 5*8 + 1

func appendAck(dst []byte, ack *insync.Message) []byte {
	dst, start := beginFrame(dst)
	for _, n := range [...]uint64{uint64(ack.Stamp), uint64(ack.Echo), ack.Position.Term, ack.Position.Offset, ack.Applied} {
		dst = le.AppendUint64(dst, n)
	}
	resign := byte(0)
	if ack.Resign {
		resign = 1
	}
	return endFrame(append(dst, resign), start, frameAck)
}

// parseAck leaves the sender and the link of ack as they are.
func parseAck(kind frameKind, body []byte, ack *insync.Message) error {
	if kind != frameAck || len(body) != ackBytes {
		return errBadFrame
	}
	ack.Kind, ack.Stamp, ack.Echo = insync.Ack, time.Duration(le.Uint64(body)), time.Duration(le.Uint64(body[8:]))
	ack.Position = insync.Position{Term: le.Uint64(body[16:]), Offset: le.Uint64(body[24:])}
	ack.Applied, ack.Resign = le.Uint64(body[32:]), body[40] != 0
	return nil
}
