package flash

import (
	"bytes"
	"errors"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// A batch has up to maxBatchReads values, and takes no more once it has maxReadBytes.
	maxBatchReads = 32
	maxReadBytes  = 1 << 20
)

// batch is the reads that one client has asked for together. While it is out, only the
// threads touch the reads' errors and the bytes of their values.
type batch struct {
	reads []read
	keys  []byte
	bytes int
	// full says that a read has not fitted, and refused that the first has found no memory.
	full, refused bool
	// used says that the values are for a client, so their regions are in use.
	used bool

	// The rest serves a Reader. The client is nil once it no longer waits.
	reader *Reader
	client *Client
	stage  stage
	// ticks counts the seconds for which it has been out.
	ticks int
	// left counts the reads that have yet to end, and one more while the sorter has the batch.
	left atomic.Int32
	// next links the batches that travel together. Land is [Reader.land] of those from this one on.
	next *batch
	land func()
}

type read struct {
	engine.FlashValue
	batch *batch
	// The key is in the batch's, from keyAt on.
	keyAt, keyLen int
	valueLen      int
	err           error
}

func (r *read) key() []byte { return r.batch.keys[r.keyAt:][:r.keyLen] }

// fetcher is one goroutine's means of filling and ending batches.
type fetcher struct {
	*Tier
	handle engine.FlashHandle
	peek   engine.Request
	peeked engine.Item
}

// shareBytes is how much memory one fetcher's reads may take while they are out, and then one more value.
func (f *fetcher) shareBytes() int {
	return int(f.headroom(f.engine.Memory())) / max(f.options.Workers, 1)
}

// fill adds those of the keys whose values are on flash, as far as the batch has room.
func (f *fetcher) fill(b *batch, keys [][]byte) {
	most := min(f.shareBytes(), maxReadBytes)
	if len(keys) > 1 {
		f.handle.Prefetch(keys)
	}
	for _, key := range keys {
		if b.full {
			return
		}
		f.peek = engine.Request{Key: key, Options: engine.Peek | engine.NoValue}
		if f.handle.Get(&f.peek, &f.peeked) != engine.OK || f.peeked.At == 0 {
			continue
		}
		size := f.peeked.Value.Len
		if size > maxReadBytes && f.evictOversized(key, size) {
			continue
		}
		if len(b.reads) == maxBatchReads || len(b.reads) > 0 && b.bytes+size > most {
			b.full = true
			return
		}
		b.reads = append(b.reads, read{FlashValue: engine.FlashValue{At: f.peeked.At}, batch: b, keyAt: len(b.keys), keyLen: len(key), valueLen: size})
		b.keys, b.bytes = append(b.keys, key...), b.bytes+size
	}
}

// evictOversized evicts the item that has been peeked at if it is over half of the memory, which
// only a lowered limit allows. The search for room to read it would evict everything else.
func (f *fetcher) evictOversized(key []byte, size int) bool {
	if f.options.NoEviction || int64(size) <= f.engine.Memory().Limit/2 {
		return false
	}
	if f.handle.Lose(key, f.peeked.At) {
		f.counters.itemsEvicted.Add(1)
		f.counters.bytesEvicted.Add(int64(overheadBytes + len(key) + size))
	}
	return true
}

// reserve gives the reads their memory, and gives up on those from the first that gets none.
func (f *fetcher) reserve(b *batch) {
	b.bytes = 0
	for i := range b.reads {
		r := &b.reads[i]
		if f.handle.Reserve(r.key(), r.valueLen, &r.FlashValue) != engine.OK {
			b.reads, b.refused = b.reads[:i], i == 0
			return
		}
		b.bytes += r.valueLen
	}
}

// conclude removes the keys whose values could not be read.
func (f *fetcher) conclude(b *batch) {
	items := int64(0)
	for i := range b.reads {
		r := &b.reads[i]
		if r.err == nil {
			items++
			continue
		}
		// Without that stub, the region may have been reused under the read.
		if f.handle.Lose(r.key(), r.At) {
			f.counters.readMisses.Add(1)
			f.noteReadFailure(f.regionOf(r.At), r.err)
		}
		f.release(r)
	}
	f.counters.itemsRead.Add(items)
	f.counters.bytesRead.Add(int64(b.bytes))
}

func (f *fetcher) release(r *read) {
	f.handle.Release(r.Pin)
	r.Pin, r.At = 0, 0
	r.batch.bytes -= r.valueLen
}

func (f *fetcher) empty(b *batch) {
	for i := range b.reads {
		f.handle.Release(b.reads[i].Pin)
	}
	clear(b.reads)
	b.reads, b.keys, b.bytes, b.full, b.refused = b.reads[:0], b.keys[:0], 0, false, false
}

// retry repeats an operation that has returned OnFlash for this item, if the batch has its value.
func (f *fetcher) retry(b *batch, req *engine.Request, item *engine.Item, operation func() engine.Status) engine.Status {
	if b.refused {
		b.refused = false
		return engine.NoMemory
	}
	for i := range b.reads {
		if r := &b.reads[i]; r.At == item.At {
			req.Fetched = &r.FlashValue
			status := operation()
			req.Fetched = nil
			f.release(r)
			return status
		}
	}
	return engine.OnFlash
}

func (t *Tier) noteReadFailure(r *region, err error) {
	if errors.Is(err, errChecksum) {
		t.counters.badChecksums.Add(1)
	} else {
		t.counters.readErrors.Add(1)
	}
	t.log.Error().Str("file", r.file.Name).Int("region", r.number).Err(err).Msg("cannot read from flash")
}

// loader reads values from the disk. It belongs to one goroutine.
type loader struct {
	*Tier
	values         engine.ValueReader
	value          engine.Value
	pieces         [][]byte
	expected, ends []byte
}

// load sets the read's error, and reports whether there is none.
func (l *loader) load(r *read, wait bool) bool {
	l.expected = appendHead(l.expected[:0], r.key(), r.valueLen)
	l.ends = append(append(l.ends[:0], l.expected...), make([]byte, sumBytes)...)
	head, stored := l.ends[:len(l.expected)], l.ends[len(l.expected):]
	l.pieces = append(l.pieces[:0], head, r.Value.Chunk)
	for l.value = r.Value; l.value.More != 0; l.pieces = append(l.pieces, l.value.Chunk) {
		l.values.NextChunk(&l.value)
	}
	l.pieces = append(l.pieces, stored)
	region := l.regionOf(r.At)
	if r.err = region.file.Read(l.pieces, region.start+int64(offsetOf(r.At)), wait); r.err != nil {
		return false
	}
	check := sum(sum(l.seed(r.At), head), r.Value.Chunk)
	for l.value = r.Value; l.value.More != 0; check = sum(check, l.value.Chunk) {
		l.values.NextChunk(&l.value)
	}
	if check != le.Uint32(stored) || !bytes.Equal(head, l.expected) {
		r.err = errChecksum
		return false
	}
	if r.batch.used {
		region.read.Add(int64(r.valueLen))
	}
	return true
}
