package snapshot

import (
	"math"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

// origin is what a stream's header says of the memory of the server that wrote it.
// Early streams say nothing, which reads as zeros.
type origin struct {
	// memoryFlag and stickyFlag are that server's -m and -g in bytes, as it was started.
	memoryFlag, stickyFlag int64
	// usedBytes is the memory that it had in use.
	usedBytes int64
	label     uint64
}

func originOf(cache *Cache, stats *engine.Stats) origin {
	flags := cache.Flags
	if flags.MemoryBytes == 0 {
		flags = cache.Engine.Limits()
	}
	return origin{flags.MemoryBytes, flags.StickyBytes, stats.UsedBytes, cache.Label}
}

func (o origin) numbers() [4]uint64 {
	return [4]uint64{uint64(o.memoryFlag), uint64(o.stickyFlag), uint64(o.usedBytes), o.label}
}

func originIn(header *record.Control) origin {
	const most = 1 << 48 // More than any engine has, and safe to multiply.
	number := func(i int) int64 { return int64(min(header.Numbers[i], most)) }
	return origin{number(0), number(1), number(2), header.Numbers[3]}
}

// room returns the limits that a load needs in order to keep all that the origin
// held. An -m or -g that the operator has lowered is not raised: the cache is then
// meant to shrink, and the machine may have less memory.
func (o origin) room(limits engine.Limits, streamBytes int64) engine.Limits {
	if o.memoryFlag == 0 {
		// A stream is never much longer than the memory that held its items.
		o.memoryFlag = streamBytes * 4 / 5
		if o.memoryFlag > limits.MemoryBytes {
			o.stickyFlag = math.MaxInt64
		}
	}
	room := engine.Limits{MaxElementBytes: record.MostElementBytes}
	for kind := range room.MaxElements {
		room.MaxElements[kind] = record.MostElements
	}
	if limits.MemoryBytes >= o.memoryFlag {
		// The items take about what they took before. The rest is never touched, but
		// lets one collection fill the cache.
		room.MemoryBytes = (record.CollectionShare + 1) * max(limits.MemoryBytes, o.usedBytes)
	}
	if limits.StickyBytes >= o.stickyFlag {
		room.StickyBytes = math.MaxInt64
	}
	return room
}
