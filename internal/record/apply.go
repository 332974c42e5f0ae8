package record

import (
	"fmt"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// lookahead is how many keys are prefetched together.
	lookahead = 32
	// casHeadroom makes reserving CAS values, which stops the whole engine, rare.
	casHeadroom = 1 << 20
	// A CAS value more than casReach above those seen so far is one that a client
	// chose. Following it could leave the engine no values to pick.
	casReach = 1 << 40
)

// Counts are what an Applier has met.
type Counts struct {
	// Items counts the whole items and collections that were begun.
	Items uint64
	// Expired counts those of them whose time had passed.
	Expired uint64
	// Dropped counts the records, of any kind, that cost their key.
	Dropped uint64
	// Kept counts the items that AddOnly has left out because the engine had their keys.
	Kept uint64
}

// Applier applies records to an engine. Whenever one cannot be applied exactly
// it deletes the key, so a copy is right or absent. It keeps the CAS values that
// the engine picks above those that the source picked.
type Applier struct {
	// Now, if set, saves storing what has expired by then.
	Now engine.Time
	// Expiry, if set, chooses the expiry of each whole item and collection.
	Expiry func(key []byte, expiry engine.Time) engine.Time
	// Wanted, if set, leaves out each whole item and collection for which it is false. Those count as Dropped.
	Wanted func(key []byte) bool
	// WholeOnly refuses the records that only a feed gives, flushes among them.
	WholeOnly bool
	// Holds, if set, says whether an item's value is on this engine's flash. Other such items count as Dropped.
	Holds func(stub *engine.Item) bool
	// Control, if set, is given each control record. Its error ends Apply.
	Control func(*Control) error
	// Widen, if set, is used to raise the limits while a collection that is beyond them is stored.
	Widen ChangeLimits
	// Shift, if set, turns each expiry of the source's into one on this engine's clock.
	Shift func(engine.Time) engine.Time
	// Lost, if set, is told of each key that the source has and the engine lacks.
	Lost func(key []byte)
	// Copying says that changes are mixed with an export, so some are for keys that
	// have not come yet, or that came with the change made.
	Copying bool
	// KeepOld leaves a value readable until the one that replaces it is whole, which takes memory for both.
	KeepOld bool
	// AddOnly leaves alone every key that the engine has, or gets from others meanwhile. It needs WholeOnly.
	AddOnly bool
	// Flushed is set by each flush, and never cleared here.
	Flushed bool
	Counts

	engine      engine.Engine
	handle      engine.Handle
	reservedCAS uint64
	open        openItem
	draftSize   int
	// widened puts back each limit that was raised for the open item.
	widened []func()

	// These are fields because locals would escape through the interface.
	keys      [lookahead][]byte
	prefixes  [][]byte
	control   Control
	req       engine.Request
	item      engine.Item
	draft     engine.Draft
	attrs     engine.Attributes
	operation operation
	result    engine.CollectionResult
}

// openItem is a key whose records have not all come.
type openItem struct {
	// next is the kind of record that continues it, or 0 if nothing is open.
	next Kind
	key  []byte
	// lost says that the key has been deleted, and the rest is only to be checked.
	lost bool
	// created says that the collection has been made in the engine.
	created bool
	// left counts bytes of a value, or elements.
	left  int
	cas   uint64
	stale bool
	attrs engine.Attributes
	// bytes counts a collection's elements so far, as their records have them.
	bytes int64
	// widenedFrom is the memory limit from before it was raised for this collection, or 0.
	widenedFrom int64
}

// NewApplier applies records to store through one of its handles, which may be
// used between calls.
func NewApplier(store engine.Engine, handle engine.Handle) *Applier {
	return &Applier{engine: store, handle: handle}
}

// Apply applies whole records, and keeps nothing of them. If one is malformed it
// stops there with ErrDamaged. After any error it has called Abandon.
func (a *Applier) Apply(records []byte) error {
	defer a.flushPrefixes()
	if a.InItem() && a.Wanted != nil && !a.Wanted(a.open.key) {
		a.lose()
	}
	for len(records) > 0 {
		n := a.prefetch(records)
		if n == 0 {
			a.Abandon()
			return errOverrun
		}
		for batch := records[:n]; len(batch) > 0; {
			size := Size(batch)
			if err := a.apply(Kind(batch[0]), batch[HeadBytes:size]); err != nil {
				a.Abandon()
				return err
			}
			batch = batch[size:]
		}
		records = records[n:]
	}
	return nil
}

// InItem reports whether a value or a collection lacks some of its records.
func (a *Applier) InItem() bool { return a.open.next != 0 }

// DraftBytes returns the memory that an unfinished value holds.
func (a *Applier) DraftBytes() int {
	if a.draft.Pin == 0 {
		return 0
	}
	return a.draftSize - a.draft.Unreserved
}

// Abandon deletes the key that is InItem, if any. It must be called when a
// stream breaks off, and leaves the Applier ready for another.
func (a *Applier) Abandon() {
	if a.InItem() {
		a.lose()
		a.open.next = 0
		a.narrow()
	}
}

// Release is Abandon for an engine that must not be changed any more. It frees an
// unfinished value, but leaves an unfinished collection in place.
func (a *Applier) Release() {
	a.handle.Discard(&a.draft)
	a.open.next = 0
	a.narrow()
}

// prefetch returns the length of the next batch of records, whose keys it announces.
func (a *Applier) prefetch(records []byte) (n int) {
	keys := a.keys[:0]
	for range lookahead {
		rest := records[n:]
		if len(rest) < HeadBytes || Size(rest) > len(rest) {
			break
		}
		switch Kind(rest[0]) {
		case kindItem, kindStub, kindCollection, kindRemoved, kindAltered, kindOperated, kindJoined, kindUsed, kindRenewed:
			f := fields{rest: rest[HeadBytes:Size(rest)]}
			keys = append(keys, f.prefix())
		}
		n += Size(rest)
	}
	a.handle.Prefetch(keys)
	return n
}

func (a *Applier) apply(kind Kind, body []byte) error {
	if kind != kindPrefixFlushed {
		a.flushPrefixes()
	}
	if a.InItem() && kind != a.open.next && (kind < Header || kind == End) {
		a.Abandon()
	}
	if a.WholeOnly && (kind > kindRemoved && kind < Header && kind != kindStub || kind == Position || kind == Fence) {
		return fmt.Errorf("%w: a record of kind %d, which belongs to replication", ErrDamaged, kind)
	}
	f := fields{rest: body}
	switch kind {
	case kindItem:
		a.applyItem(&f)
	case kindStub:
		a.applyStub(&f)
	case kindPiece:
		a.applyPiece(&f)
	case kindCollection:
		a.applyCollection(&f)
	case kindElements:
		a.applyElements(&f)
	case kindAltered:
		a.applyAltered(&f)
	case kindOperated:
		a.applyOperated(&f)
	case kindJoined:
		a.applyJoined(&f)
	case kindUsed:
		a.applyUsed(&f)
	case kindRenewed:
		a.applyRenewed(&f)
	case kindRemoved, kindFlushed, kindPrefixFlushed:
		a.applyRemoval(kind, &f)
	case Header, CASBound, DelayedFlush, DelayedPrefixFlush, Position, End, Fence, FlashRegions:
		f.control(kind, &a.control)
		if f.done() {
			return a.applyControl()
		}
	default:
		f.bad = true
	}
	if !f.done() {
		return malformed(kind)
	}
	return nil
}

func (a *Applier) applyControl() error {
	if a.control.Kind == CASBound && a.control.CAS > a.reservedCAS {
		a.reserveCAS(a.control.CAS)
	}
	if a.Control == nil {
		return nil
	}
	return a.Control(&a.control)
}

func (a *Applier) reserveCAS(floor uint64) {
	a.reservedCAS = min(floor+casHeadroom, maxCASBound)
	a.engine.ReserveCAS(a.reservedCAS)
}

func (a *Applier) noteCAS(cas uint64) {
	if cas > a.reservedCAS && cas-a.reservedCAS < casReach {
		a.reserveCAS(cas)
	}
}

func (a *Applier) applyRemoval(kind Kind, f *fields) {
	var key []byte
	if kind != kindFlushed {
		key = f.prefix()
	}
	switch {
	case !f.done():
	case kind == kindRemoved:
		a.remove(key)
	case kind == kindFlushed:
		a.engine.Flush()
		a.Flushed = true
	default:
		a.prefixes = append(a.prefixes, key)
	}
}

// flushPrefixes applies a run of prefix flushes in one pass over the engine.
func (a *Applier) flushPrefixes() {
	if len(a.prefixes) > 0 {
		a.engine.FlushPrefixes(a.prefixes)
		a.prefixes, a.Flushed = a.prefixes[:0], true
	}
}

// remove deletes whatever is at a key, unless AddOnly protects it.
func (a *Applier) remove(key []byte) {
	if !a.AddOnly {
		a.delete(key)
	}
}

func (a *Applier) delete(key []byte) {
	a.req = engine.Request{Key: key, Options: engine.AnyType}
	a.handle.Delete(&a.req, &a.item)
}

func (a *Applier) drop(key []byte) {
	a.Dropped++
	a.remove(key)
	if a.Lost != nil {
		a.Lost(key)
	}
}

// miss follows a change to a key that the engine lacks.
func (a *Applier) miss(key []byte) {
	if a.Lost != nil && !a.Copying {
		a.Lost(key)
	}
}

func (a *Applier) shift(expiry *engine.Time) {
	if a.Shift != nil {
		*expiry = a.Shift(*expiry)
	}
}

// lose gives up on the open item.
func (a *Applier) lose() {
	if !a.open.lost {
		a.open.lost = true
		a.handle.Discard(&a.draft)
		a.drop(a.open.key)
		if a.AddOnly && a.open.created {
			// The CAS value tells our unfinished collection from a client's own item.
			a.req = engine.Request{Key: a.open.key, Options: engine.AnyType | engine.CompareCAS, CAS: a.open.cas}
			a.handle.Delete(&a.req, &a.item)
		}
	}
}

// begin counts a whole item, settles its expiry, and reports whether it is worth storing.
func (a *Applier) begin(key []byte, expiry *engine.Time, cas uint64) bool {
	a.Items++
	if a.Wanted != nil && !a.Wanted(key) {
		a.Dropped++
		return false
	}
	a.noteCAS(cas)
	a.shift(expiry)
	if a.Expiry != nil {
		*expiry = a.Expiry(key, *expiry)
	}
	if expiry.Passed(a.Now) {
		a.Expired++
		a.remove(key)
		return false
	}
	// Looking first saves evicting others to make room for an item that will not be stored.
	if a.AddOnly && a.find(key, engine.KV, cas) != engine.NotFound {
		a.Kept++
		return false
	}
	return true
}

func (a *Applier) applyItem(f *fields) {
	key, stale := f.key(), f.upTo(markStale) != 0
	flags, expiry, cas, size := f.uint32(), f.time(), f.uint64(), f.count()
	value := f.take(min(size, pieceBytes))
	if !f.done() {
		return
	}
	alive := a.begin(key, &expiry, cas)
	if size > len(value) {
		a.open = openItem{next: kindPiece, key: append(a.open.key[:0], key...), lost: !alive, left: size, cas: cas, stale: stale}
		// A collection must go first, for there is no second try.
		if !a.KeepOld || a.find(key, engine.KV, cas) != engine.NotFound && a.item.Type != engine.KV {
			a.remove(key)
		}
		if alive && !a.allocate(key, flags, expiry, size) {
			a.lose()
		}
		a.fill(value)
		return
	}
	for tries := 2; alive && tries > 0; tries-- {
		status := engine.NoMemory
		if a.allocate(key, flags, expiry, size) && a.draft.Fill(a.handle, value) == engine.OK {
			status = a.store(key, cas, stale)
		}
		switch {
		case status == engine.OK:
			return
		case status == engine.TypeMismatch && tries > 1:
			a.remove(key)
		default:
			a.handle.Discard(&a.draft)
			a.drop(key)
			return
		}
	}
}

func (a *Applier) allocate(key []byte, flags uint32, expiry engine.Time, size int) bool {
	a.req = engine.Request{Key: key, Flags: flags, Expiry: expiry}
	a.draftSize = size
	return a.handle.Allocate(&a.req, size, &a.draft) == engine.OK
}

func (a *Applier) store(key []byte, cas uint64, stale bool) engine.Status {
	a.req.Options, a.req.NewCAS = engine.SetCAS, cas
	if a.AddOnly {
		a.req.Mode = engine.ModeAdd
	}
	status := a.handle.Store(&a.req, &a.draft, &a.item)
	if a.AddOnly && (status == engine.NotStored || status == engine.TypeMismatch) {
		a.Kept++
		return engine.OK
	}
	if status == engine.OK && stale {
		a.req = engine.Request{Key: key, Options: engine.Invalidate | engine.CompareCAS | engine.SetCAS, CAS: cas, NewCAS: cas}
		status = a.handle.Delete(&a.req, &a.item)
	}
	return status
}

func (a *Applier) applyPiece(f *fields) {
	f.require(a.open.next == kindPiece)
	if piece := f.take(min(a.open.left, pieceBytes)); f.done() {
		a.fill(piece)
	}
}

// fill adds to the open value, and stores it once it is whole.
func (a *Applier) fill(piece []byte) {
	open, draft := &a.open, &a.draft
	for open.left -= len(piece); len(piece) > 0 && !open.lost; {
		if len(draft.Space) == 0 && a.handle.Extend(draft) != engine.OK {
			a.lose()
			break
		}
		n := copy(draft.Space, piece)
		draft.Space, piece = draft.Space[n:], piece[n:]
	}
	if open.left > 0 {
		return
	}
	open.next = 0
	if !open.lost && a.store(open.key, open.cas, open.stale) != engine.OK {
		a.lose()
	}
}
