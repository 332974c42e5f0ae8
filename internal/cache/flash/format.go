package flash

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/quiver-cache/quiver/engine"
)

// Numbers are little-endian. A file begins with its header, for which every region leaves room:
//
//	│ magic 12 │ version 4 │ seal 8 │ file's size 8 │ file's number 4 │ zeros to 64 │
//
// The rest of a region is records, end to end:
//
//	│ key's length 2 │ value's length 4 │ key │ value │ CRC-32C of those 4 │

const (
	magic   = "\x89QUIVERFLASH"
	version = 1

	headerBytes   = 64
	headBytes     = 2 + 4
	sumBytes      = 4
	overheadBytes = headBytes + sumBytes
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errChecksum = errors.New("wrong checksum")
)

// header returns that of a file. The seal is 0 unless a snapshot has been saved with it.
func (t *Tier) header(file int, seal uint64) []byte {
	header := le.AppendUint64(le.AppendUint32([]byte(magic), version), seal)
	header = le.AppendUint32(le.AppendUint64(header, uint64(t.options.Files[file].Bytes)), uint32(file))
	return append(header, make([]byte, headerBytes-len(header))...)
}

func appendHead(dst, key []byte, valueLen int) []byte {
	return append(le.AppendUint32(le.AppendUint16(dst, uint16(len(key))), uint32(valueLen)), key...)
}

func parseHead(head []byte) (keyLen, valueLen int) {
	return int(le.Uint16(head)), int(le.Uint32(head[2:]))
}

// seed is where a record's checksum starts. With it a record that an earlier use of the
// region has left, under a write that the disk has lost, is not taken for the new one.
func (t *Tier) seed(at engine.Location) uint32 {
	const odd = 0x9e3779b97f4a7c15
	return uint32(((t.salt^t.regionOf(at).sequence.Load())*odd ^ uint64(at)) * odd >> 32)
}

func sum(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }

// A location has the low 16 bits of its region's sequence, the region's number, and the record's offset.
const (
	numberBits, offsetBits = 18, 30
	maxRegions             = 1 << numberBits
)

func locationOf(r *region, offset int) engine.Location {
	return engine.Location(r.sequence.Load()<<(numberBits+offsetBits) | uint64(r.number)<<offsetBits | uint64(offset))
}

func numberOf(at engine.Location) int { return int(at >> offsetBits % maxRegions) }

func offsetOf(at engine.Location) int { return int(at % (1 << offsetBits)) }
