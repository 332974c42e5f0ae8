package flash

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/engine"
)

// region is the unit in which the files are reused.
type region struct {
	file   *File
	start  int64
	number int

	// sequence counts the regions that had been opened when this one last was. It is 0 if it never was.
	sequence atomic.Uint64
	// filled is where its records end, or 0 while it is free.
	filled atomic.Int64
	// items and live count the records that stubs name, and their bytes.
	items, live atomic.Int64
	// read is how many bytes clients have read since it took its place in the order.
	read atomic.Int64

	// The rest is the mover's. The region of the lowest order is the next to be evicted from.
	order uint64
	// written is the engine's clock when it was closed.
	written int64
	// allocated is how far it is known to have blocks on the disk.
	allocated int64
	// retiredAt is when a write has failed in it, if it is kept out of use for that.
	retiredAt time.Duration
}

// regionBytesOf depends on the files' size alone, so that a restart finds the same regions.
func regionBytesOf(totalBytes int64) int64 {
	const block, small, usual = 4 << 10, 4 << 20, 64 << 20
	size := min(max(totalBytes/64, min(totalBytes/16, small)), usual)
	return max(size, totalBytes/maxRegions+block) / block * block
}

func (t *Tier) cutRegions() error {
	var total, count int64
	for _, file := range t.options.Files {
		total += file.Bytes
	}
	size := regionBytesOf(total)
	if size > 1<<offsetBits {
		return fmt.Errorf("flash of %d GiB is too large", total>>30)
	}
	for _, file := range t.options.Files {
		if file.Bytes < size {
			return fmt.Errorf("%s must have at least %d KiB beside the other files", file.Name, size>>10)
		}
		count += file.Bytes / size
	}
	t.regionBytes, t.regions = int(size), make([]region, count)
	number := 0
	for i := range t.options.Files {
		file := &t.options.Files[i]
		for start := int64(0); start+size <= file.Bytes; start += size {
			r := &t.regions[number]
			r.file, r.start, r.number = file, start, number
			number++
		}
	}
	return nil
}

func (t *Tier) regionOf(at engine.Location) *region { return &t.regions[numberOf(at)] }

// count is [engine.Flash.Count].
func (t *Tier) count(at engine.Location, change, bytes int) {
	r := t.regionOf(at)
	r.live.Add(int64(change * (bytes + overheadBytes)))
	r.items.Add(int64(change))
}

// garbage is how many of a region's bytes no stub names any more.
func (r *region) garbage() int64 { return max(r.filled.Load()-headerBytes-r.live.Load(), 0) }
