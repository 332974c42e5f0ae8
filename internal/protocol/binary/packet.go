package binary

import (
	"encoding/binary"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
)

// Every packet is a header, then extras, a key and a value. Numbers are big-endian.
//
//	0       1        2     4        5      6        8      12       16    24
//	│ magic │ opcode │ key │ extras │ type │ status │ body │ opaque │ CAS │
//
// Key, extras and body are lengths, and the body is all that follows the header.
const (
	headerBytes = 24

	// Magic is the first byte of every request.
	Magic      = 0x80
	replyMagic = 0x81
)

var bigEndian = binary.BigEndian

// header is a request's header, in place.
type header [headerBytes]byte

func (h *header) opcode() byte     { return h[1] }
func (h *header) keyBytes() int    { return int(bigEndian.Uint16(h[2:])) }
func (h *header) extrasBytes() int { return int(h[4]) }
func (h *header) bodyBytes() int64 { return int64(bigEndian.Uint32(h[8:])) }
func (h *header) opaque() uint32   { return bigEndian.Uint32(h[12:]) }
func (h *header) cas() uint64      { return bigEndian.Uint64(h[16:]) }

// valueBytes is negative if the lengths contradict each other.
func (h *header) valueBytes() int64 { return h.bodyBytes() - int64(h.extrasBytes()+h.keyBytes()) }

// echo is what a reply repeats of its request.
type echo struct {
	opcode byte
	opaque uint32
}

// reply describes a reply's header.
type reply struct {
	status             uint16
	extras, key, value int
	cas                uint64
}

func (e echo) appendHeader(dst []byte, r reply) []byte {
	dst = bigEndian.AppendUint64(dst, replyMagic<<56|uint64(e.opcode)<<48|uint64(r.key)<<32|uint64(r.extras)<<24|uint64(r.status))
	dst = bigEndian.AppendUint64(dst, uint64(r.extras+r.key+r.value)<<32|uint64(e.opaque))
	return bigEndian.AppendUint64(dst, r.cas)
}

// outcome is a reply that has a status and a text, and nothing else.
type outcome struct {
	status uint16
	text   string
}

func (e echo) appendOutcome(dst []byte, o outcome) []byte {
	return append(e.appendHeader(dst, reply{status: o.status, value: len(o.text)}), o.text...)
}

var (
	notFound       = outcome{0x01, "Not found"}
	exists         = outcome{0x02, "Data exists for key."}
	tooLarge       = outcome{0x03, "Too large."}
	invalid        = outcome{0x04, "Invalid arguments"}
	notStored      = outcome{0x05, "Not stored."}
	notMaster      = outcome{0x07, "Not the master"}
	authFailure    = outcome{0x20, "Auth failure."}
	authContinue   = outcome{0x21, ""}
	unknownCommand = outcome{0x81, "Unknown command"}
)

// refusals has the reply to each failure that a key-value operation can have. A
// collection at the key and a bad prefix have the statuses that Arcus gave them.
var refusals = [cache.Statuses]outcome{
	engine.NotFound:     notFound,
	engine.Exists:       exists,
	engine.NotStored:    notStored,
	engine.TooLarge:     tooLarge,
	engine.NoMemory:     {0x82, "Out of memory"},
	engine.NonNumeric:   {0x06, "Non-numeric server-side value for incr or decr"},
	engine.TypeMismatch: {0x32, "Type mismatch"},
	engine.BadPrefix:    {0x51, "Invalid prefix name"},
	engine.BadValue:     invalid,
	cache.Denied:        {authFailure.status, "Permission denied"},
	cache.Forbidden:     authFailure,
	cache.Moved:         notMaster,
	cache.NoMaster:      {0x86, "No master is taking writes"},
	cache.NoLease:       {0x86, "Not in sync with the group"},
	cache.Elsewhere:     {0x86, "The key's owner did not answer"},
	cache.Incomplete:    {0x86, "The flush has not reached every node"},
	cache.Unconfirmed:   {0x86, "The replicas did not confirm"},
}

// refusal never returns success, even for a status that is newer than the table.
func refusal(status engine.Status) outcome {
	if o := refusals[status]; o.status != 0 {
		return o
	}
	return outcome{0x84, "Internal error"}
}

// AppendRefusal appends the reply to a request that ended with a status. The request need not be whole.
func AppendRefusal(dst, request []byte, status engine.Status) []byte {
	var h header
	copy(h[:], request)
	return echo{h.opcode(), h.opaque()}.appendOutcome(dst, refusal(status))
}

// AppendFailure appends the reply to a request that the transport could not
// serve. The request need not be whole.
func AppendFailure(dst, request []byte, reason string) []byte {
	var h header
	copy(h[:], request)
	const notSupported = 0x83
	return echo{h.opcode(), h.opaque()}.appendOutcome(dst, outcome{notSupported, reason})
}
