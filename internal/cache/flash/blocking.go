package flash

import "github.com/quiver-cache/quiver/engine"

// Handle is an engine's handle for a goroutine that may wait for the disk. It never returns OnFlash.
type Handle struct {
	engine.FlashHandle
	fetcher fetcher
	loader  loader
	batch   batch
	key     [1][]byte
}

// NewHandle returns a handle of the tier's engine. After a Fetch the caller must Drop what it has not used.
func (t *Tier) NewHandle() *Handle {
	own := t.newHandle()
	own.(*patientHandle).hurried = true // Fetch does its own waiting.
	return &Handle{FlashHandle: own, fetcher: fetcher{Tier: t, handle: own}, loader: loader{Tier: t, values: own}}
}

// Fetch reads together those of the keys' values that are on flash, as far as one batch goes.
func (h *Handle) Fetch(keys [][]byte) {
	b := &h.batch
	h.Drop()
	h.fetcher.fill(b, keys)
	if size := int64(b.bytes); size > 0 {
		h.fetcher.await(func() bool { return h.fetcher.roomWillCome(size, size) })
	}
	h.fetcher.reserve(b)
	for i := range b.reads { // This sets the disk to work on all of them.
		h.loader.load(&b.reads[i], false)
	}
	for i := range b.reads {
		if b.reads[i].err != nil {
			h.loader.load(&b.reads[i], true)
		}
	}
	h.fetcher.conclude(b)
}

// Drop frees the values that have been fetched.
func (h *Handle) Drop() { h.fetcher.empty(&h.batch) }

// Try is Get with no more than has been fetched. It may return OnFlash.
func (h *Handle) Try(req *engine.Request, item *engine.Item) engine.Status {
	get := func() engine.Status { return h.FlashHandle.Get(req, item) }
	status := get()
	if status == engine.OnFlash {
		return h.fetcher.retry(&h.batch, req, item, get)
	}
	return status
}

// run repeats an operation until it has its value. Each further try needs the mover to have moved that again.
func (h *Handle) run(key []byte, req *engine.Request, item *engine.Item, operation func() engine.Status) engine.Status {
	status := operation()
	for status == engine.OnFlash {
		h.key[0] = key
		h.Fetch(h.key[:])
		if status = operation(); status == engine.OnFlash {
			status = h.fetcher.retry(&h.batch, req, item, operation)
		}
		h.Drop()
	}
	return status
}

// Get implements [engine.Handle].
func (h *Handle) Get(req *engine.Request, item *engine.Item) engine.Status {
	return h.run(req.Key, req, item, func() engine.Status { return h.FlashHandle.Get(req, item) })
}

// Delete implements [engine.Handle].
func (h *Handle) Delete(req *engine.Request, item *engine.Item) engine.Status {
	return h.run(req.Key, req, item, func() engine.Status { return h.FlashHandle.Delete(req, item) })
}

// Store implements [engine.Handle].
func (h *Handle) Store(req *engine.Request, draft *engine.Draft, item *engine.Item) engine.Status {
	status := h.run(draft.Key, req, item, func() engine.Status { return h.FlashHandle.Store(req, draft, item) })
	h.Discard(draft) // It is left if there was no memory for the old value.
	return status
}
