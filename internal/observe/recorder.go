package observe

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

const (
	// samplesPerSecond is about how many operations a busy worker samples. A
	// quiet one samples them all.
	samplesPerSecond = 512
	// samplesPerTurnaround thins out the timings of whole rounds.
	samplesPerTurnaround = 8
)

// Op is a kind of operation that is timed.
type Op uint8

// The kinds, and their number.
const (
	OpGet Op = iota
	OpStore
	OpDelete
	OpIncrement
	OpCollection
	Ops
)

// Timings receives sampled durations on the workers. It must not block.
type Timings interface {
	// Operation is the time of one engine call, waits for locks included.
	Operation(op Op, d time.Duration)
	// Turnaround is the time from the start of one until its worker has written
	// the replies of that round.
	Turnaround(d time.Duration)
}

// Recorder is what one worker counts, and picks the operations that stand for all
// of that worker's. Other goroutines may only read its exported fields.
type Recorder struct {
	Counters    stats.Counters
	Connections atomic.Int64
	HotKeys     *stats.HotKeys

	events  *events.Bus
	timings Timings

	// countdown is how many operations pass before the next sample.
	countdown int32
	// interval is the mean distance between samples, less one.
	interval int32
	// What has been sampled in this second, and how many operations that stands for.
	samples, operations int64

	timed int
	// turnaroundBegan is zero unless a turnaround is being timed.
	turnaroundBegan time.Time
}

// Observed is all that the request path pays for watchers, tallies and samples:
// one branch, taken when somebody wants one of the kinds or a sample is due.
func (r *Recorder) Observed(kinds events.Kinds) bool {
	r.countdown--
	due := events.Kinds(r.countdown >> 31) // Every bit is set once the countdown is negative.
	return due|r.events.Wanted()&kinds != 0
}

// Tick fits the interval to the load of the second that has ended.
func (r *Recorder) Tick() {
	r.interval = int32(r.operations / samplesPerSecond)
	r.countdown, r.samples, r.operations = min(r.countdown, 2*r.interval), 0, 0
}

// Sample takes the operation on key as a sample, if one is due. If it is to be
// timed too, the result is the present time.
func (r *Recorder) Sample(key []byte, now engine.Time) (began time.Time) {
	if r.countdown >= 0 {
		return began
	}
	weight := int64(r.interval) + 1
	r.HotKeys.Add(key, weight, now)
	r.operations += weight
	r.samples++
	if r.samples%(2*samplesPerSecond) == 0 { // The load has risen.
		r.interval = min(4*r.interval+3, 1<<20)
	}
	// At random, or a client that repeats itself could keep in step with the samples.
	r.countdown = rand.Int32N(2*r.interval + 1)
	if r.timings != nil {
		began = time.Now()
	}
	return began
}

// Timed ends the timing that Sample began, if it began one.
func (r *Recorder) Timed(op Op, began time.Time) {
	if began.IsZero() {
		return
	}
	r.timings.Operation(op, time.Since(began))
	r.timed++
	if r.timed%samplesPerTurnaround == 1 && r.turnaroundBegan.IsZero() {
		r.turnaroundBegan = began
	}
}

// EndRound says that the worker has written the replies of its round.
func (r *Recorder) EndRound() {
	if !r.turnaroundBegan.IsZero() {
		r.timings.Turnaround(time.Since(r.turnaroundBegan))
		r.turnaroundBegan = time.Time{}
	}
}
