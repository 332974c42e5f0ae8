package record

import "github.com/quiver-cache/quiver/engine"

// This file has what a stream needs for items whose values are on flash.

// maxFetchTries bounds the reads of one value, each of which the engine has had no memory
// for or has moved meanwhile. The item is then left out.
const maxFetchTries = 1000

// Flash reads the values that an exporter needs.
type Flash interface {
	// Try is the engine's Get, with the values that have been fetched.
	Try(req *engine.Request, item *engine.Item) engine.Status
	// Fetch has values read together. They need not have come when it returns.
	Fetch(keys [][]byte)
	// Drop frees those that have not been used.
	Drop()
}

// Fetching reports whether the latest step has only called Flash.Fetch.
func (x *Exporter) Fetching() bool { return x.tries > 0 }

// fetch leaves the first of the later keys for another step, and has its value read with those of the next.
func (x *Exporter) fetch(later fields) {
	x.tries++
	if x.tries > maxFetchTries {
		x.tries = 0
		return
	}
	x.later = later
	keys := x.fetched[:0]
	for len(keys) < cap(keys) && len(later.rest) > 0 {
		keys = append(keys, later.key())
	}
	x.Flash.Fetch(keys)
}

func appendStub(dst, key []byte, item *engine.Item) []byte {
	w := writer{dst: dst}
	start := w.beginKeyed(kindStub, key)
	w.uint8(bit(item.Marks&engine.Stale != 0, markStale))
	w.uint32(item.Flags)
	w.uint32(uint32(item.Expiry))
	w.uint64(item.CAS)
	w.uint32(uint32(item.Value.Len))
	w.uint64(uint64(item.At))
	w.end(start)
	return w.dst
}

func (a *Applier) applyStub(f *fields) {
	f.require(a.WholeOnly) // Another server's files are of no use to a copy.
	stub := &a.item
	*stub = engine.Item{Key: f.key()}
	if f.upTo(markStale) != 0 {
		stub.Marks = engine.Stale
	}
	stub.Flags, stub.Expiry, stub.CAS = f.uint32(), f.time(), f.uint64()
	stub.Value.Len, stub.At = f.count(), engine.Location(f.uint64())
	key := stub.Key
	if !f.done() || !a.begin(key, &stub.Expiry, stub.CAS) {
		return
	}
	if a.Holds == nil || !a.Holds(stub) || a.handle.(engine.FlashHandle).Adopt(stub) != engine.OK {
		a.drop(key)
	}
}
