package events

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

// queryKinds are the commands whose work depends on the size of a collection.
var queryKinds = [...]string{
	"sop get", "mop delete", "mop get", "lop insert", "lop delete", "lop get", "bop delete", "bop get", "bop count", "bop gbp",
}

const (
	samplesPerKind = 20
	// sampleKeyBytes is how much of a key a sample shows.
	sampleKeyBytes = 250
)

// Detector samples the collection commands that visit many elements. It is safe
// for concurrent use.
type Detector struct {
	threshold atomic.Int64

	mu           sync.Mutex // Guards the rest.
	running      bool
	began, ended time.Time
	totals       [len(queryKinds)]int64
	samples      [len(queryKinds)][]querySample
}

type querySample struct{ identity, line string }

// Query is one collection command that has run.
type Query struct {
	Time    time.Time
	Peer    netip.AddrPort
	Command string
	Request *engine.CollectionRequest
	Visited int
}

// Start forgets earlier samples and starts, or reports false if it is running.
func (d *Detector) Start(bus *Bus, threshold int64, now time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.running {
		return false
	}
	clear(d.totals[:])
	clear(d.samples[:])
	d.running, d.began, d.ended = true, now, time.Time{}
	d.threshold.Store(threshold)
	bus.Switch(LongQueries, true)
	return true
}

// Stop stops and keeps the samples, or reports false if it is not running.
func (d *Detector) Stop(bus *Bus, now time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.running {
		return false
	}
	d.running, d.ended = false, now
	bus.Switch(LongQueries, false)
	return true
}

// Long reports whether a command that visited so many elements is worth an Add.
func (d *Detector) Long(visited int) bool { return int64(visited) >= d.threshold.Load() }

// Add counts a long query, and keeps it unless there is one like it.
func (d *Detector) Add(q *Query) {
	kind := slices.Index(queryKinds[:], q.Command)
	d.mu.Lock()
	defer d.mu.Unlock()
	if kind < 0 || !d.running {
		return
	}
	d.totals[kind]++
	samples := d.samples[kind]
	if len(samples) == samplesPerKind {
		return
	}
	// The same arguments on another key are the same place in an application,
	// unless they only say "everything".
	arguments, everything := describe(q.Request)
	key := keytext.Word(shorten(q.Request.Key))
	identity := arguments
	if everything {
		identity = key
	}
	if !slices.ContainsFunc(samples, func(s querySample) bool { return s.identity == identity }) {
		d.samples[kind] = append(samples, querySample{identity, fmt.Sprintf("%s %s <%d> %s %s %s",
			q.Time.Format(clockLayout), appendHost(nil, q.Peer), q.Visited, q.Command, key, arguments)})
	}
}

func shorten(key []byte) []byte {
	if len(key) <= sampleKeyBytes {
		return key
	}
	const tail = (sampleKeyBytes - len("...")) / 2
	return bytes.Join([][]byte{key[:tail+1], key[len(key)-tail:]}, []byte("..."))
}

// describe spells the arguments that decide how much a request visits.
func describe(req *engine.CollectionRequest) (arguments string, everything bool) {
	switch {
	case req.Type == engine.Set:
		arguments, everything = fmt.Sprint(req.Count), req.Count == 0
	case req.Type == engine.Map:
		arguments, everything = fmt.Sprint(len(req.Names)), len(req.Names) == 0
	case req.Op == engine.OpInsert:
		arguments = fmt.Sprint(req.Index)
	case req.Type == engine.List:
		arguments = fmt.Sprintf("%d..%d", req.Index, req.LastIndex)
	case req.Op == engine.OpReadPositions:
		order := "asc"
		if req.Descending {
			order = "desc"
		}
		arguments = fmt.Sprintf("%s %d..%d", order, req.Index, req.LastIndex)
	default:
		arguments = describeRange(req)
	}
	switch {
	case req.Drop:
		arguments += " drop"
	case req.Remove:
		arguments += " delete"
	}
	return arguments, everything
}

func describeRange(req *engine.CollectionRequest) string {
	text := describeBkey(&req.From) + ".." + describeBkey(&req.To)
	if req.Filter != nil {
		text += " efilter"
	}
	if req.Offset > 0 {
		text += fmt.Sprint(" ", req.Offset)
	}
	if req.Offset > 0 || req.Count > 0 {
		text += fmt.Sprint(" ", req.Count)
	}
	return text
}

func describeBkey(b *engine.Bkey) string {
	if b.Hex() {
		return fmt.Sprintf("0x%X", b.Bytes())
	}
	var n uint64
	for _, c := range b.Bytes() {
		n = n<<8 | uint64(c)
	}
	return fmt.Sprint(n)
}

// Show returns, for each kind of command, a line with its total and then its samples.
func (d *Detector) Show() (lines []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for kind, name := range queryKinds {
		lines = append(lines, fmt.Sprintf("%s : %d", name, d.totals[kind]))
		for _, sample := range d.samples[kind] {
			lines = append(lines, sample.line)
		}
	}
	return lines
}

// DetectorStatus describes the latest run of a Detector. Its times are zero until they come.
type DetectorStatus struct {
	Running          bool
	Began, Ended     time.Time
	Threshold, Total int64
}

// Status describes the latest run.
func (d *Detector) Status() DetectorStatus {
	d.mu.Lock()
	defer d.mu.Unlock()
	status := DetectorStatus{Running: d.running, Began: d.began, Ended: d.ended, Threshold: d.threshold.Load()}
	for _, total := range d.totals {
		status.Total += total
	}
	return status
}
