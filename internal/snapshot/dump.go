// Package snapshot moves a whole cache through the record stream: to a file and
// back across a restart, or from one live server to another.
//
// # Invariants
//
//   - A file has its final name only once it is whole and on the disk.
//   - It has lost that name, on the disk too, before its contents are served.
//   - One process at a time owns a file, from before it loads until it has saved.
package snapshot

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

// frameBytes is about the size of a frame, which a worker applies in one step.
const frameBytes = 32 << 10

// Cache is an engine with what its server knows about it.
type Cache struct {
	Engine engine.Engine
	Now    func() engine.Time
	// Flags are the limits that the server was started with, if they may have changed since.
	Flags engine.Limits
	// Workers is how many handles the engine was built to keep busy.
	Workers int
	// Flushes are those that wait. A dump uses its map up.
	Flushes record.FlushSchedule
	// Label is 0, or says which member of a replication group the contents were.
	Label uint64
	// Flash is nil without a flash tier.
	Flash Flash
}

// Flash is a tier whose files a snapshot refers to, instead of holding their values.
type Flash interface {
	// Seal returns the records that describe the files, which must not change from then on.
	Seal() ([]record.Control, error)
	// Resume takes each of those back. After an error no value is kept.
	Resume(*record.Control) error
	// Holds is [record.Applier.Holds].
	Holds(stub *engine.Item) bool
}

// Dump produces the stream of a cache in bounded steps.
type Dump struct {
	// Expected is about how many items there are.
	Expected uint64

	cache    Cache
	origin   origin
	exporter *record.Exporter
	encoder  record.Encoder
	records  []byte
	// regions are the records of a Seal that have yet to be written.
	regions       []record.Control
	started, done bool
}

// NewDump reads a cache through one of its handles. The caller must Close it.
func NewDump(cache Cache, handle engine.Handle, order record.Order) *Dump {
	stats := cache.Engine.Stats()
	return &Dump{Expected: uint64(stats.Items), cache: cache, origin: originOf(&cache, &stats), exporter: record.NewExporter(handle, order)}
}

// Items returns how many items and collections have been begun.
func (d *Dump) Items() uint64 { return d.exporter.Items() }

// ReadThrough puts the values that are on flash into the stream. It must come before the first step.
func (d *Dump) ReadThrough(flash record.Flash) { d.exporter.Flash = flash }

// Fetching reports whether the next step needs values that the latest has asked flash for.
func (d *Dump) Fetching() bool { return d.exporter.Fetching() }

// Done reports whether the stream has ended.
func (d *Dump) Done() bool { return d.done }

// Close gives back what is pinned.
func (d *Dump) Close() { d.exporter.Close() }

// Step appends the next frames, of which there may be none before Done.
func (d *Dump) Step(dst []byte) []byte {
	const mostSteps = 64
	d.records = d.records[:0]
	if !d.started {
		d.started = true
		d.add(&record.Control{Kind: record.Header, Time: d.cache.Now(), Items: d.Expected, Numbers: d.origin.numbers()})
		d.addCASBound()
	}
	for steps := mostSteps; steps > 0 && len(d.records) < frameBytes && !d.done; steps-- {
		var flush record.Control
		switch {
		case len(d.regions) > 0:
			d.add(&d.regions[0])
			d.regions = d.regions[1:]
		case d.cache.Flushes.Pop(&flush):
			d.add(&flush)
		case !d.exporter.Done():
			d.records = d.exporter.Step(d.records)
			if d.Fetching() {
				steps = 0
			}
		default:
			d.addCASBound() // Again, for what was stored meanwhile.
			d.add(&record.Control{Kind: record.End, Time: d.cache.Now(), Items: d.Items()})
			d.done = true
		}
	}
	return d.encoder.Append(dst, d.records)
}

func (d *Dump) add(control *record.Control) { d.records = record.AppendControl(d.records, control) }

func (d *Dump) addCASBound() {
	d.add(&record.Control{Kind: record.CASBound, CAS: d.cache.Engine.ReserveCAS(0)})
}

// Held is [record.Exporter.Held].
func (d *Dump) Held() (pinned, heap int) { return d.exporter.Held() }
