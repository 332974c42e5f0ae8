// Package flash keeps an engine's cold values in files. Keys and all else stay in memory,
// so only a command that needs a value waits for the disk.
//
//	engine ─► mover ─► writer ─► open region        Client ─► Reader ─► threads ─► engine memory
//	            └──► walks that reclaim regions
//
// The files are cut into regions, each written from start to end and reused as a whole.
// One goroutine, the mover, keeps some memory free: it writes cold values, and then has the
// engine swap each for its location. Writers wait while it is behind.
//
// # Invariants
//
//   - An item becomes a stub only after its record has been written, and only if it has not changed.
//   - A region is reused only when no stub names it.
//   - A value is served only with its checksum, which covers its key and its place. Otherwise its key is removed.
//   - No worker calls the disk.
//   - A file's records are used after a restart only with the snapshot that was saved with them.
package flash

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// The mover keeps one part in headroomParts of the memory free, within bounds.
	// Writers wait below half of that.
	headroomParts            = 16
	minHeadroom, maxHeadroom = 512 << 10, 512 << 20
	// Values that could move keep one part in valueParts of the memory, however many keys there are.
	valueParts = 16
	// stallTime is how long writers wait for a mover that is stuck in the disk.
	stallTime = 2 * time.Second
	// readThreads is how many reads may wait for the disk at once.
	readThreads = 32
)

// File is one of the tier's files, of which it may use so many bytes.
type File struct {
	Name  string
	Bytes int64
	Disk
}

// Options are a tier's settings.
type Options struct {
	Files []File
	// MinBytes and MaxBytes bound the key and the value, together, of an item that moves. So does the size of a region.
	MinBytes, MaxBytes int
	// IdleSeconds, unless negative, moves values that have been unused so long, even if memory is free.
	IdleSeconds int64
	// One read in RestoreRate may bring its value back to memory, as may those in quick succession. None does if it is 0.
	RestoreRate int
	// CompactPercent is how full a region may be to be rewritten, rather than evict from another.
	CompactPercent int
	// DailyBytes bounds the writes of any 24 hours, unless it is 0.
	DailyBytes int64
	// Workers is how many readers share the memory for reads.
	Workers    int
	NoEviction bool

	Log   zerolog.Logger
	Clock func() time.Time
	// Evicted, if set, is called after the mover has evicted items. It must not wait.
	Evicted func()
}

// Tier is safe for concurrent use, once it has been started.
type Tier struct {
	options Options
	// log holds back all but a few lines a minute, since a failing disk fails every call.
	log    zerolog.Logger
	link   engine.Flash
	engine engine.Tiered

	regionBytes int
	regions     []region
	// salt makes the checksums of one history of the files wrong in any other.
	salt uint64
	// resumed counts the regions that a snapshot has described.
	resumed int

	// beat is when the mover last began a step, in nanoseconds since began.
	began time.Time
	beat  atomic.Int64
	// canMove and canShed say that it has not just failed to free memory in that way.
	canMove, canShed atomic.Bool
	leading, running atomic.Bool
	nudges           chan struct{}
	stopMover        func()
	// demand is the most free memory that a read has waited for in this tick.
	// Claimed is the length of the values that are being given memory right now.
	demand, claimed atomic.Int64

	slowReads        chan *read
	readers          []*Reader
	sorting, reading sync.WaitGroup

	counters counters
}

// New takes the files over, even if it fails. It changes none of them before Start.
// The caller must Attach an engine that has the tier's Link, and Close the tier.
func New(options Options) (*Tier, error) {
	t := &Tier{
		options: options, began: options.Clock(), stopMover: func() {},
		log:    options.Log.Sample(&zerolog.BurstSampler{Burst: 5, Period: time.Minute}),
		nudges: make(chan struct{}, 1), slowReads: make(chan *read, maxBatchReads*readThreads),
	}
	if err := t.cutRegions(); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	t.link.MinBytes, t.link.MaxBytes = options.MinBytes, min(options.MaxBytes, t.regionBytes-headerBytes-overheadBytes)
	t.link.Count = t.count
	return t, nil
}

// Link returns what the engine must be built with.
func (t *Tier) Link() *engine.Flash { return &t.link }

// Attach names that engine.
func (t *Tier) Attach(e engine.Engine) error {
	tiered, ok := e.(engine.Tiered)
	if !ok {
		return errors.New("this engine cannot keep values on flash")
	}
	t.engine = tiered
	return nil
}

func (t *Tier) newHandle() engine.FlashHandle {
	return &patientHandle{FlashHandle: t.engine.NewHandle().(engine.FlashHandle), tier: t}
}

// Start empties the files unless they have been resumed, and begins to move values.
func (t *Tier) Start() error {
	m, err := t.prepare()
	if err != nil {
		return err
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	t.running.Store(true)
	t.stopMover = sync.OnceFunc(func() {
		t.running.Store(false)
		close(stop)
		<-stopped
		t.link.Accepting.Store(false)
		t.canShed.Store(false)
	})
	go func() {
		defer close(stopped)
		m.run(stop)
	}()
	return nil
}

// prepare is Start without the mover's goroutine.
func (t *Tier) prepare() (*mover, error) {
	if err := t.unseal(); err != nil {
		return nil, err
	}
	for range readThreads {
		t.reading.Go(t.readSlowly)
	}
	return newMover(t), nil
}

// Stop ends the moving of values. They can still be read.
func (t *Tier) Stop() { t.stopMover() }

// Close waits for the reads that are under way, which fill the engine's memory. Nobody may begin another.
func (t *Tier) Close() (err error) {
	t.Stop()
	for _, r := range t.readers {
		close(r.rounds)
	}
	t.sorting.Wait()
	close(t.slowReads)
	t.reading.Wait()
	for _, file := range t.options.Files {
		err = errors.Join(err, file.Close())
	}
	return err
}

// SetLeading has a group's master leave some regions free. Its replicas' records lie
// differently, and without that margin they would choose victims of their own.
func (t *Tier) SetLeading(leading bool) { t.leading.Store(leading) }

func (t *Tier) headroom(memory engine.Memory) int64 {
	// An append takes twice the largest item, with no chance to wait in between.
	forItems := min(4*int64(t.link.MaxBytes), memory.Limit/4)
	return max(min(memory.Limit/headroomParts, maxHeadroom), forItems, minHeadroom)
}

// wantedMemory is how much the mover keeps free.
func (t *Tier) wantedMemory(memory engine.Memory) int64 {
	return max(t.headroom(memory), t.demand.Load())
}

// Behind reports whether writers should wait, since they would soon evict items that the
// mover is about to make room for. They must ask every so often, which also wakes it.
func (t *Tier) Behind() bool {
	memory := t.engine.Memory()
	wanted, demand := t.headroom(memory), t.demand.Load()
	if memory.Free >= max(wanted, demand) {
		return false
	}
	select {
	case t.nudges <- struct{}{}:
	default:
	}
	if memory.Free >= max(wanted/2, demand) {
		return false
	}
	if t.elapsed()-time.Duration(t.beat.Load()) > stallTime {
		t.link.Accepting.Store(false)
		if excess := t.engine.Tiers().Excess; excess > 0 && !t.options.NoEviction {
			t.engine.Shrink(excess)
		}
		return false
	}
	tiers := t.engine.Tiers()
	return tiers.Movable > memory.Limit/valueParts+wanted/2 && t.link.Accepting.Load() && t.canMove.Load() ||
		tiers.Stubs > memory.Limit/engine.StubShare && t.canShed.Load()
}

// AwaitRoom is Behind for a writer that can wait. It gives up within a replica's time to acknowledge.
func (t *Tier) AwaitRoom() { t.await(t.Behind) }

func (t *Tier) await(mustWait func() bool) {
	const pause, longest = time.Millisecond, 500 * time.Millisecond
	deadline := t.elapsed() + longest
	for left := longest / pause; left > 0 && t.running.Load() && mustWait() && t.elapsed() < deadline; left-- {
		time.Sleep(pause)
	}
}

func (t *Tier) elapsed() time.Duration { return t.options.Clock().Sub(t.began) }
