package recordtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/quiver-cache/quiver/engine"
)

// Workload changes an engine in every way that the interface has. A seed fixes its requests.
type Workload struct {
	*rand.Rand
	// Now is the engine's time, which the workload moves unless Still is set.
	Now   engine.Time
	Still bool
	// Keys is how many keys of each type there are.
	Keys int

	store engine.Engine
	h     engine.Handle
}

// NewWorkload returns a workload for an engine from New.
func NewWorkload(store engine.Engine, seed uint64) *Workload {
	return &Workload{Rand: rand.New(rand.NewPCG(seed, 6)), Now: Epoch, Keys: 12, store: store, h: store.NewHandle()}
}

func pick[T any](w *Workload, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *Workload) oneIn(n int) bool { return w.IntN(n) == 0 }

// Run makes so many requests.
func (w *Workload) Run(requests int) {
	for range requests {
		switch kind := engine.Type(w.IntN(engine.Types)); {
		case w.oneIn(5000):
			w.store.Flush()
		case w.oneIn(1000):
			w.store.FlushPrefix(engine.PrefixOf(w.key(kind)))
		case w.oneIn(200) && !w.Still:
			w.Now++
			w.store.Tick(w.Now)
		case w.oneIn(12):
			attrs := w.attributes(kind)
			w.h.SetAttributes(w.key(kind), &attrs, engine.AttributeSet(w.IntN(64)&w.IntN(64)))
		case kind == engine.KV || w.oneIn(60):
			w.onItem(w.key(kind))
		default:
			w.onCollection(pick(w, kind, kind, engine.BTree))
		}
	}
}

func (w *Workload) key(kind engine.Type) []byte {
	n := w.IntN(w.Keys)
	key := fmt.Sprintf("%s%d-%d", [...]string{"", "a:", "b:"}[n%3], kind, n)
	if n == 1 {
		key += strings.Repeat("\x00\n", engine.MaxKeyBytes)[:engine.MaxKeyBytes-len(key)]
	}
	return []byte(key)
}

func (w *Workload) expiry() engine.Time {
	if w.oneIn(10) {
		return pick(w, engine.Expired, engine.Sticky, w.Now+1, w.Now+3)
	}
	return pick(w, engine.Never, w.Now+10000)
}

// value is seldom of one of the large sizes.
func (w *Workload) value(large ...int) []byte {
	size := w.IntN(40)
	switch {
	case w.oneIn(25):
		size = pick(w, large...)
	case w.oneIn(2):
		return fmt.Append(nil, w.IntN(60))
	}
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(w.Uint32()), byte(w.Uint32())}).Read(value)
	return value
}

func (w *Workload) onItem(key []byte) {
	const piece = 32 << 10
	var item engine.Item
	req := engine.Request{
		Key: key, Flags: pick(w, 0, w.Uint32()), Expiry: w.expiry(), VivifyExpiry: w.expiry(), Delta: 3, CAS: 1,
		Options: engine.Options(w.Uint32()&w.Uint32()) | engine.NoValue, NewCAS: pick(w, 0, math.MaxUint64, w.Uint64()),
		Mode: pick(w, engine.ModeSet, engine.ModeSet, engine.ModeAppend, engine.ModePrepend, engine.ModeAdd),
	}
	switch w.IntN(6) {
	case 0:
		w.h.Get(&req, &item)
	case 1:
		w.h.Delete(&req, &item)
	case 2:
		w.h.Increment(&req, &item)
	default:
		var draft engine.Draft
		value := w.value(300, 5000, piece-1, piece, piece+1, 2*piece, 300_000)
		if w.h.Allocate(&req, len(value), &draft) == engine.OK && draft.Fill(w.h, value) == engine.OK {
			w.h.Store(&req, &draft, &item)
		}
		w.h.Discard(&draft)
	}
}

func (w *Workload) attributes(kind engine.Type) engine.Attributes {
	attrs := engine.Attributes{
		Flags: w.Uint32(), Expiry: w.expiry(), MaxCount: pick(w, 0, -1, 3, 8, 20, 1<<20),
		Overflow: engine.Overflow(w.IntN(8)), Unreadable: w.oneIn(8), Trimmed: w.oneIn(2),
	}
	if _, own := attrs.Overflow.For(kind); !own {
		attrs.Overflow = engine.OverflowDefault
	}
	if w.oneIn(2) {
		attrs.MaxBkeyRange = w.bkey(w.oneIn(2))
	}
	return attrs
}

func (w *Workload) bkey(hex bool) engine.Bkey {
	if hex {
		return engine.BkeyOf([]byte{byte(w.IntN(20)), 0, 7}[:1+w.IntN(3)], true)
	}
	return engine.NumberBkey(w.Uint64N(40))
}

func (w *Workload) eflag(length int) []byte {
	eflag := make([]byte, length)
	for i := range eflag {
		eflag[i] = byte(w.IntN(3))
	}
	return eflag
}

func (w *Workload) onCollection(kind engine.Type) {
	req := engine.CollectionRequest{
		Key: w.key(kind), Type: kind, Create: !w.oneIn(4), Attrs: w.attributes(kind), Remove: w.oneIn(2), Drop: w.oneIn(2),
		Op:    pick(w, engine.OpInsert, engine.OpInsert, engine.OpInsert, engine.OpUpsert, engine.Op(w.IntN(int(engine.OpExport)+1))),
		Index: pick(w, 0, -1, w.Int64N(20)-10), LastIndex: pick(w, w.Int64N(20)-10, 1, math.MaxUint32),
		Count: w.IntN(4), Names: [][]byte{fmt.Append(nil, w.IntN(60))},
	}
	switch {
	case kind == engine.BTree:
		w.aimAtTree(&req)
	case kind == engine.Map && (req.Op == engine.OpRemove || req.Op == engine.OpRead):
		req.Names = nil
		for range pick(w, 0, 3, 3, 1300) {
			req.Names = append(req.Names, fmt.Append(nil, w.IntN(pick(w, 60, 4000))))
		}
	}
	if req.Op == engine.OpInsert || req.Op == engine.OpUpsert || req.Op == engine.OpUpdate && (kind != engine.BTree || w.oneIn(2)) {
		value := w.value(300, 9000, 16382)
		req.Value = new(engine.Draft)
		if w.h.AllocateElement(req.Key, len(value), req.Value) != engine.OK || req.Value.Fill(w.h, value) != engine.OK {
			w.h.Discard(req.Value)
			return
		}
	}
	var result engine.CollectionResult
	if w.h.Collection(&req, &result) == engine.OK && result.Elements != nil {
		result.Elements.Release()
	}
}

func (w *Workload) aimAtTree(req *engine.CollectionRequest) {
	hex := req.Key[len(req.Key)-1]%2 == 0
	req.From, req.To, req.Offset, req.GetTrimmed = w.bkey(hex), w.bkey(hex), w.IntN(2), w.oneIn(2)
	req.Eflag, req.Delta, req.Initial, req.HasInitial = w.eflag(pick(w, 0, 2, engine.MaxEflagBytes)), w.Uint64N(9), w.Uint64(), w.oneIn(2)
	req.Change = pick(w, engine.EflagChange{}, engine.EflagChange{Replace: true, Bytes: req.Eflag},
		engine.EflagChange{Op: pick(w, engine.And, engine.Or, engine.Xor), At: w.IntN(2), Bytes: w.eflag(1)})
	if w.oneIn(2) {
		req.Filter = &engine.Filter{
			At: w.IntN(2), Length: 1, Op: engine.BitOp(w.IntN(4)), Operand: w.eflag(1),
			Comparison: engine.Comparison(w.IntN(6)), Values: w.eflag(1 + w.IntN(2)),
		}
	}
}

// Set stores an item, and panics if that fails.
func Set(h engine.Handle, key, value string, expiry engine.Time) {
	req, draft := engine.Request{Key: []byte(key), Expiry: expiry}, new(engine.Draft)
	must(h.Allocate(&req, len(value), draft))
	must(draft.Fill(h, []byte(value)))
	must(h.Store(&req, draft, new(engine.Item)))
}

// Fill adds so many elements of a size to a collection, which it creates with the largest capacity.
func Fill(h engine.Handle, key string, kind engine.Type, elements, size int) {
	for n := range elements {
		value := fmt.Appendf(nil, "%*d", size, n)
		req := engine.CollectionRequest{
			Key: []byte(key), Type: kind, Op: engine.OpInsert, Create: true, Attrs: engine.Attributes{MaxCount: -1},
			Index: -1, From: engine.NumberBkey(uint64(n)), Names: [][]byte{fmt.Append(nil, n)}, Value: new(engine.Draft),
		}
		must(h.AllocateElement(req.Key, len(value), req.Value))
		must(req.Value.Fill(h, value))
		must(h.Collection(&req, new(engine.CollectionResult)))
	}
}

func must(status engine.Status) {
	if status != engine.OK {
		panic(status)
	}
}
