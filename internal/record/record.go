// Package record is the stream that snapshots, dumps and replication share. It
// knows only the engine's interface. docs/formats.md gives the format.
//
//	AppendChange, AppendControl, Exporter ─► records ─► Encoder ─► bytes
//	bytes ─► Decoder or Reader ─► records ─► Applier ─► engine
//
// A stream is a preamble and checksummed frames, each holding whole records. A
// large value or a collection takes several records, and only control records
// may come between those.
//
// # Invariants
//
//   - No record is longer than MaxFrameBytes, so memory does not depend on input.
//   - Nothing reaches an engine before its frame and its fields have been checked.
//   - A key that an Applier has been told of is either right or absent.
//
// # Records of replication
//
// A snapshot or a dump that holds one of these is refused. The fields are encoded
// as docs/formats.md says.
//
//	 6 Altered        key, which u8 (1 expiry, 2 maxcount, 4 overflow, 8 unreadable,
//	                  16 maxbkeyrange, 32 trimmed), attributes
//	 7 Operated       key, type, operation u8, marks u8, the collection's CAS u64, its size
//	                  afterwards u32, attributes if it is created, operands, any value to the end
//	 8 Flushed        empty
//	 9 PrefixFlushed  the prefix, written as a key but possibly empty
//	10 Joined         key, u8 (1 prepend), the item's CAS u64 before and after, its length
//	                  before u32, the new bytes to the end
//	11 Used           key
//	12 Renewed        key
//	68 Position       a control record, with the time that the master's clock has reached
//	70 Fence          a control record, whose first number is the revision of the cluster's
//	                  layout under which the master may give keys away
//
// The operations are 0 create, 1 insert, 2 upsert, 3 update, 4 remove, 5 read and
// remove, 8 increment and 9 decrement. The marks are 1 created, 2 has a value, 4 has
// an initial value, 8 has a filter, 16 replaces the eflag, and 32 more of this removal
// follows. The operands are:
//
//	create                 none
//	on a list              first and last index, i32 each
//	on a set or map        a count u16 (at most 512), then that many members or fields (long)
//	b+tree insert, upsert  bkey, eflag (short)
//	b+tree incr, decr      bkey, eflag (short), delta u64, initial value u64
//	b+tree update          bkey, bit operation u8 (0 none, 1 and, 2 or, 3 xor), offset u32,
//	                       bytes (short)
//	b+tree removal         two bkeys, offset u32, count u32, and any filter
//	a filter               offset u32, length u8, bit operation u8, comparison u8 (0 to 5: EQ,
//	                       NE, LT, LE, GT, GE), the operand (short) if there is a bit
//	                       operation, values (long)
package record

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/quiver-cache/quiver/engine"
)

// Why a stream is refused.
var (
	ErrForeign = errors.New("not a Quiver snapshot")
	ErrNewer   = errors.New("written by a newer Quiver")
	ErrDamaged = errors.New("damaged")
	// ErrCutShort is a kind of ErrDamaged.
	ErrCutShort = fmt.Errorf("%w: it is cut short", ErrDamaged)
)

// Kind says what a record is. The numbers are part of the format.
type Kind uint8

// Records of contents.
const (
	kindItem Kind = 1 + iota
	kindPiece
	kindCollection
	kindElements
	kindRemoved
	kindAltered
	kindOperated
	kindFlushed
	kindPrefixFlushed
	kindJoined
	kindUsed
	kindRenewed
	kindStub
)

// Control records. Each names the fields of [Control] that it uses.
const (
	// Header opens a snapshot or a dump: Time, about how many Items follow, and
	// Numbers that describe the source's memory.
	Header Kind = 64 + iota
	// CASBound gives in CAS a bound on the values that the source has picked.
	CASBound
	// DelayedFlush is a flush of everything that is due at Time.
	DelayedFlush
	// DelayedPrefixFlush is the same for the prefix in Data.
	DelayedPrefixFlush
	// Position belongs to replication. The master's clock had reached Time at this place in its log.
	Position
	// End closes a snapshot or a dump: Time, and how many Items it had.
	End
	// Fence belongs to replication. The master may give keys away under the revision
	// of the cluster's layout that is in Numbers[0].
	Fence
	// FlashRegions describes the files that a snapshot's values are in, in Numbers and Data.
	FlashRegions
)

const (
	// HeadBytes is the length of a record's kind and size.
	HeadBytes = 4
	// pieceBytes is the most of a value in one record.
	pieceBytes = 32 << 10
	// maxCASBound leaves an engine room to pick values above a bound.
	maxCASBound = 1 << 62
)

var le = binary.LittleEndian

// Size returns the length of the record whose first HeadBytes are given.
func Size(head []byte) int { return HeadBytes + int(le.Uint32(head)>>8) }

// Whole returns the length of the whole records that records begins with.
func Whole(records []byte) int {
	n := 0
	for len(records)-n >= HeadBytes && Size(records[n:]) <= len(records)-n {
		n += Size(records[n:])
	}
	return n
}

func appendHead(dst []byte, kind Kind, bodyBytes int) []byte {
	return le.AppendUint32(dst, uint32(kind)|uint32(bodyBytes)<<8)
}

// Control is a record about the stream rather than about a key.
type Control struct {
	Kind    Kind
	Time    engine.Time
	CAS     uint64
	Items   uint64
	Numbers [4]uint64
	// Data has at most engine.MaxKeyBytes. Decoded, it lasts as long as its frame.
	Data []byte
}

// ControlSize returns how many bytes AppendControl adds.
func ControlSize(c *Control) int { return HeadBytes + 4 + 8 + 8 + 8*len(c.Numbers) + len(c.Data) }

// AppendControl appends a control record.
func AppendControl(dst []byte, c *Control) []byte {
	dst = appendHead(dst, c.Kind, ControlSize(c)-HeadBytes)
	dst = le.AppendUint32(dst, uint32(c.Time))
	dst = le.AppendUint64(le.AppendUint64(dst, c.CAS), c.Items)
	for _, number := range c.Numbers {
		dst = le.AppendUint64(dst, number)
	}
	return append(dst, c.Data...)
}

// BoundOf returns the CASBound record for an engine as it is now.
func BoundOf(store engine.Engine) *Control {
	return &Control{Kind: CASBound, CAS: min(store.ReserveCAS(0), maxCASBound)}
}

func (f *fields) control(kind Kind, c *Control) {
	*c = Control{Kind: kind, Time: f.time(), CAS: f.uint64(), Items: f.uint64()}
	for i := range c.Numbers {
		c.Numbers[i] = f.uint64()
	}
	c.Data = f.take(len(f.rest))
	f.require(c.CAS <= maxCASBound && len(c.Data) <= engine.MaxKeyBytes)
}

// Continues reports whether a record goes on with the item before it.
func Continues(head []byte) bool { return Kind(head[0]) == kindPiece || Kind(head[0]) == kindElements }

// Survey adds up the items and collections that records begin, and visits the
// control records on the way. It needs no engine, and checks no other record.
func Survey(records []byte, items *uint64, visit func(*Control) error) (err error) {
	if Whole(records) < len(records) {
		return errOverrun
	}
	for ; len(records) > 0 && err == nil; records = records[Size(records):] {
		switch kind := Kind(records[0]); {
		case kind == kindItem || kind == kindCollection || kind == kindStub:
			*items++
		case kind >= Header:
			f, control := fields{rest: records[HeadBytes:Size(records)]}, new(Control)
			f.control(kind, control)
			if kind > End && kind != FlashRegions || !f.done() {
				return malformed(kind)
			}
			err = visit(control)
		}
	}
	return err
}

var errOverrun = fmt.Errorf("%w: a record runs past its frame", ErrDamaged)

func malformed(kind Kind) error {
	return fmt.Errorf("%w: a malformed record of kind %d", ErrDamaged, kind)
}
