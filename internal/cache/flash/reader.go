package flash

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
)

// A worker gives the batches of a round to its sorter, a goroutine that reads whatever the
// system has cached. That costs one wakeup for them all, and sets the disk to work on the
// rest. Each of those goes to one of the tier's threads, which waits for it.

const (
	// maxBatchesOut bounds a worker's batches at the disk.
	maxBatchesOut = 256
	// After readSeconds the values of a batch count as lost.
	readSeconds = 5
	latelyBits  = 10
)

var errTimeout = errors.New("the disk has not answered in time")

type stage uint8

const (
	filled stage = iota
	queued
	out
	// overdue is out, but given up.
	overdue
	landed
)

// Reader reads values for the clients of one worker. Only that worker may use it.
type Reader struct {
	fetcher
	post   func(job func()) bool
	rounds chan *batch

	// queue waits for room among the batches that are out. Those of this round, from unsent on, have yet to leave.
	queue, out     []*batch
	unsent, latest *batch
	outBytes       int
	overdue        int
	spare          []*batch
	// hits counts the commands that have been served with a value that it has read.
	hits atomic.Int64

	// lately has some of the latest reads, and readBytes is the length of all so far.
	lately    [1 << latelyBits]pastRead
	readBytes int64
}

type pastRead struct {
	at        engine.Location
	readBytes int64
}

// NewReader returns a worker's reader. Post runs a job on that worker. The tier must not have been started.
func (t *Tier) NewReader(post func(job func()) bool) *Reader {
	r := &Reader{fetcher: fetcher{Tier: t, handle: t.newHandle()}, post: post, rounds: make(chan *batch, maxBatchesOut)}
	t.readers = append(t.readers, r)
	t.sorting.Go(r.sort)
	return r
}

// Tick gives up on the batches that have been out for too long. It counts its own calls,
// one a second, since a process that has been suspended cannot blame the disk.
func (r *Reader) Tick() {
	var late []*batch
	for _, b := range r.out {
		b.ticks++
		if b.stage == out && b.ticks > readSeconds {
			b.stage, late = overdue, append(late, b)
			r.overdue++
		}
	}
	for _, b := range late {
		r.giveUp(b)
		if c := b.client; c != nil {
			c.batch, b.client = nil, nil
			c.resume()
		}
	}
	r.admit()
}

// giveUp removes the keys of a batch that the disk is too slow for.
func (r *Reader) giveUp(b *batch) {
	for i := range b.reads {
		if read := &b.reads[i]; r.handle.Lose(read.key(), read.At) {
			r.counters.readMisses.Add(1)
			r.noteReadFailure(r.regionOf(read.At), errTimeout)
		}
	}
}

// EndRound sends the batches that have been started.
func (r *Reader) EndRound() {
	if r.unsent != nil {
		r.rounds <- r.unsent // It has room for every batch that is out.
		r.unsent = nil
	}
}

func (r *Reader) hasRoom(b *batch) bool {
	return len(r.out) == 0 || len(r.out) < maxBatchesOut && r.outBytes+b.bytes <= r.shareBytes()
}

// launch sends a batch out, or ends it. It reports false if it must wait for room.
func (r *Reader) launch(b *batch) bool {
	switch {
	case r.hasRoom(b):
		r.reserve(b)
	case r.overdue < len(r.out):
		return false
	default: // No room will come before the disk answers again.
		r.giveUp(b)
		r.empty(b)
	}
	if len(b.reads) == 0 {
		b.stage = landed
		return true
	}
	b.stage, b.ticks, b.next = out, 0, nil
	b.left.Store(int32(len(b.reads)) + 1)
	r.out, r.outBytes = append(r.out, b), r.outBytes+b.bytes
	r.counters.readsOut.Add(int64(len(b.reads)))
	if r.unsent == nil {
		r.unsent = b
	} else {
		r.latest.next = b
	}
	r.latest = b
	return true
}

// admit launches the batches that wait, in their order.
func (r *Reader) admit() {
	for len(r.queue) > 0 && r.launch(r.queue[0]) {
		b := r.queue[0]
		r.queue = slices.Delete(r.queue, 0, 1)
		if b.stage == landed {
			b.client.resume()
		}
	}
}

func (r *Reader) sort() {
	l := loader{Tier: r.Tier, values: r.newHandle()}
	for round := range r.rounds {
		var ended *batch
		for round != nil {
			b := round
			round, b.next = b.next, nil
			done := int32(1)
			for i := range b.reads {
				if l.load(&b.reads[i], false) {
					done++
				} else {
					r.slowReads <- &b.reads[i]
				}
			}
			if b.left.Add(-done) == 0 {
				b.next, ended = ended, b
			}
		}
		if ended != nil {
			r.post(ended.land)
		}
	}
}

func (t *Tier) readSlowly() {
	l := loader{Tier: t, values: t.newHandle()}
	for r := range t.slowReads {
		l.load(r, true)
		if b := r.batch; b.left.Add(-1) == 0 {
			b.reader.post(b.land)
		}
	}
}

// land takes batches back from the threads, and resumes their clients.
func (r *Reader) land(batches *batch) {
	for batches != nil {
		b := batches
		batches = b.next
		i := slices.Index(r.out, b)
		r.out, r.outBytes = slices.Delete(r.out, i, i+1), r.outBytes-b.bytes
		r.counters.readsOut.Add(-int64(len(b.reads)))
		if b.stage == overdue {
			r.overdue--
		}
		b.stage = landed
		r.conclude(b)
		if b.client == nil {
			r.recycle(b)
		} else {
			b.client.resume()
		}
	}
	r.admit()
}

// worthRestoring chooses few values, since each displaces another that must then be written. Those
// that are read in quick succession come back at once, and chance favours the others by their use.
func (r *Reader) worthRestoring(item *engine.Item) bool {
	const odd = 0x9e3779b97f4a7c15
	past := &r.lately[uint64(item.At)*odd>>(64-latelyBits)]
	quick := past.at == item.At && r.readBytes-past.readBytes < int64(r.shareBytes())
	r.readBytes += int64(item.Value.Len)
	*past = pastRead{item.At, r.readBytes}
	return quick || rand.IntN(r.options.RestoreRate) == 0
}

func (r *Reader) newBatch(c *Client) *batch {
	var b *batch
	if last := len(r.spare) - 1; last >= 0 {
		b, r.spare = r.spare[last], r.spare[:last]
	} else {
		b = &batch{reader: r}
		b.land = func() { r.land(b) }
	}
	b.client, b.stage = c, filled
	return b
}

func (r *Reader) recycle(b *batch) {
	const keptKeyBytes = 8 << 10
	r.empty(b)
	b.client = nil
	if len(r.spare) < maxBatchesOut && cap(b.keys) <= keptKeyBytes {
		r.spare = append(r.spare, b)
	}
}

// Client is one connection's reads. The zero value has none, and can ask for none.
type Client struct {
	reader *Reader
	batch  *batch
	resume func()
}

// NewClient returns a client whose resume is called on the worker when it need wait no longer.
// It must not be copied once it has been used.
func (r *Reader) NewClient(resume func()) Client { return Client{reader: r, resume: resume} }

// Want names keys whose values are about to be needed, in that order, and may be called again until
// Start. The first is the one that has got OnFlash. Used is false if they are only being copied.
func (c *Client) Want(keys [][]byte, used bool) {
	if c.Waiting() {
		return
	}
	if c.batch == nil || c.batch.stage != filled {
		c.Drop()
		c.batch = c.reader.newBatch(c)
		c.batch.used = used
	}
	c.reader.fill(c.batch, keys)
}

// Start has the wanted values read.
func (c *Client) Start() {
	b, r := c.batch, c.reader
	if b == nil || b.stage != filled {
		return
	}
	if len(b.reads) > 0 && len(r.queue) > 0 || !r.launch(b) {
		b.stage, r.queue = queued, append(r.queue, b)
	}
}

// Waiting reports whether reads have been started and have not ended.
func (c *Client) Waiting() bool {
	return c.batch != nil && (c.batch.stage == queued || c.batch.stage == out)
}

// HeldBytes returns the length of the values that have been read and not used.
func (c *Client) HeldBytes() int {
	if c.batch == nil || c.batch.stage != landed {
		return 0
	}
	return c.batch.bytes
}

// Retry repeats an operation that has returned OnFlash for this item, if its value has been
// read. It returns NoMemory if there was no room for that.
func (c *Client) Retry(req *engine.Request, item *engine.Item, operation func() engine.Status) engine.Status {
	if c.batch == nil || c.batch.stage != landed {
		return engine.OnFlash
	}
	r := c.reader
	if r.options.RestoreRate > 0 && !req.Has(engine.Peek) && r.worthRestoring(item) {
		req.Options |= engine.Restore
	}
	status := r.retry(c.batch, req, item, operation)
	req.Options &^= engine.Restore
	if status == engine.OK && c.batch.used {
		r.hits.Add(1)
		if item.Marks&engine.Restored != 0 {
			r.counters.itemsRestored.Add(1)
		}
	}
	if c.batch.bytes == 0 {
		c.Drop()
	}
	return status
}

// Drop gives up all that the client has asked for.
func (c *Client) Drop() {
	b, r := c.batch, c.reader
	if b == nil {
		return
	}
	c.batch, b.client = nil, nil
	switch b.stage {
	case out:
		r.counters.readsAborted.Add(int64(len(b.reads)))
		return
	case queued:
		r.queue = slices.DeleteFunc(r.queue, func(other *batch) bool { return other == b })
	}
	r.recycle(b)
}
