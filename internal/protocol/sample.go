package protocol

import (
	"math/rand/v2"
	"time"
)

const (
	// samplesPerSecond is about how many operations a busy worker samples. A
	// quiet one samples them all.
	samplesPerSecond = 512
	// samplesPerTurnaround thins out the timings that cost a wakeup.
	samplesPerTurnaround = 8
)

// Op is a kind of operation that is timed.
type Op uint8

// The kinds, and their number.
const (
	OpGet Op = iota
	OpStore
	OpDelete
	OpCount
	OpCollection
	Ops
)

// Timings receives sampled durations on the workers. It must not block.
type Timings interface {
	// Operation is the time of one engine call, waits for locks included.
	Operation(op Op, d time.Duration)
	// Turnaround is the time from the start of one until its worker has written
	// the replies of that round and is back at its queue.
	Turnaround(d time.Duration)
}

// sampler picks the operations that stand for all of a worker's.
type sampler struct {
	// countdown is how many operations pass before the next sample.
	countdown int32
	// interval is the mean distance between samples, less one.
	interval int32
	// What has been sampled in this second, and how many operations that stands for.
	samples, operations int64

	timings int
	// turnaroundBegan is zero unless endTurnaround is in the worker's queue.
	turnaroundBegan time.Time
	endTurnaround   func()
}

// tick fits the interval to the load of the second that has ended.
func (p *sampler) tick() {
	p.interval = int32(p.operations / samplesPerSecond)
	p.countdown, p.samples, p.operations = min(p.countdown, 2*p.interval), 0, 0
}

// sample takes the operation on key as a sample, if one is due. If it is to be
// timed too, the result is the present time.
func (w *Worker) sample(key []byte) (began time.Time) {
	p := &w.sampler
	if p.countdown >= 0 {
		return began
	}
	weight := int64(p.interval) + 1
	w.HotKeys.Add(key, weight, w.Now)
	p.operations += weight
	if p.samples++; p.samples%(2*samplesPerSecond) == 0 { // The load has risen.
		p.interval = min(4*p.interval+3, 1<<20)
	}
	// At random, or a client that repeats itself could keep in step with the samples.
	p.countdown = rand.Int32N(2*p.interval + 1)
	if w.Server.Timings != nil {
		began = time.Now()
	}
	return began
}

// timed ends the timing that sample began, if it began one.
func (w *Worker) timed(op Op, began time.Time) {
	if began.IsZero() {
		return
	}
	w.Server.Timings.Operation(op, time.Since(began))
	p := &w.sampler
	if p.timings++; p.timings%samplesPerTurnaround != 1 || !p.turnaroundBegan.IsZero() {
		return
	}
	if p.turnaroundBegan = began; p.endTurnaround == nil {
		p.endTurnaround = func() {
			w.Server.Timings.Turnaround(time.Since(p.turnaroundBegan))
			p.turnaroundBegan = time.Time{}
		}
	}
	w.Loop.Post(p.endTurnaround)
}
