package cache

import (
	"math"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/sizing"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// Outcomes that the server decides before the engine is asked.
const (
	// Denied says that the client's role may not do this.
	Denied engine.Status = 32 + iota
	// Forbidden says that the operator has turned the command off.
	Forbidden
	// Moved says that another member of the replication group takes the writes.
	// Nothing more may be executed for the client.
	Moved
	// NoMaster says that this member may not, and knows of none that does.
	NoMaster
	// NoLease refuses a read, since this member may lack an acknowledged write.
	NoLease
	// Pending says that the replicas have yet to confirm what a reply rests on, and
	// Unconfirmed that they will not. A write may then have had effect or not.
	Pending
	Unconfirmed
	// Elsewhere says that the command is for another node to run. Nothing has been done, and an upload is as it was.
	Elsewhere
	// Incomplete says that a flush has not reached every node.
	Incomplete
	// Statuses bounds these and the engine's own, for tables.
	Statuses
)

// Get is the engine's Get, admitted and counted.
func (c *Client) Get(req *engine.Request, item *engine.Item) engine.Status {
	// Placing a key costs as much as looking it up, so a plain read is placed only if it misses.
	writes, unplaced := req.Has(engine.Touch|engine.Vivify|engine.Recache), false
	if c.InCluster() {
		unplaced = !writes && c.hitProves()
		if !writes && !unplaced && !c.serves(req.Key, false) ||
			c.LongestReply != 0 && !req.Has(engine.NoValue) && c.cache.config.Limits.MaxItemBytes > c.LongestReply && c.tooLong(req.Key) {
			return Elsewhere
		}
	}
	if writes {
		if status := c.admitWriteOf(req.Key); status != engine.OK {
			return status
		}
	} else if !c.MayRead() {
		return NoLease
	} else if c.Role != auth.Full || !c.handle.takesWrites() {
		req.Options &^= engine.Claim // This client cannot store, so it must not win the right to refill the item.
	}
	var status engine.Status
	if c.handle.recorder.Observed(events.Fetches | events.PrefixUse) {
		status = c.observeGet(req, item)
	} else {
		status = c.engineGet(req, item)
	}
	if status == engine.OnFlash {
		return status
	}
	if unplaced && status == engine.NotFound && !c.serves(req.Key, false) {
		return Elsewhere
	}
	if c.inGroup {
		c.noteRead(req.Key)
		if status == engine.OK && !req.Has(engine.Peek) && (item.Marks&engine.Fetched == 0 || item.Accessed/usePeriod != c.Now()/usePeriod) {
			c.handle.reportUse(req.Key)
		}
	}
	c.hideCAS(item)
	hit := status == engine.OK && item.Marks&engine.Created == 0
	if c.handle.sampler.Wants(item.Hash) {
		c.handle.sampleGet(req, item, status)
	}
	if req.Has(engine.Touch) {
		c.Counters.Inc(stats.CmdTouch)
		c.countOutcome(hit, item, stats.TouchHits, stats.TouchMisses, stats.ClassTouchHits)
	} else {
		c.Counters.Inc(stats.CmdGet)
		c.handle.sampler.Count(hit)
		c.countOutcome(hit, item, stats.GetHits, stats.GetMisses, stats.ClassGetHits)
	}
	return status
}

// Peek describes an item of any type. It is not counted, and is no use of the item.
func (c *Client) Peek(key []byte, item *engine.Item) engine.Status {
	if status := c.admitReadOf(key); status != engine.OK {
		return status
	}
	c.handle.req = engine.Request{Key: key, Options: engine.Peek | engine.NoValue | engine.AnyType}
	status := c.handle.engine.Get(&c.handle.req, item)
	if c.inGroup {
		c.noteRead(key)
	}
	c.hideCAS(item)
	return status
}

// Allocate reserves the client's upload for a store. Silent says that the
// client will not hear of a refusal.
func (c *Client) Allocate(req *engine.Request, size int, onFailure OnFailure, silent bool) engine.Status {
	if status := c.admitWriteOf(req.Key); status != engine.OK {
		return status
	}
	c.Upload.onFailure = onFailure
	c.beginUpload(size)
	status := c.handle.engine.Allocate(req, size, &c.Upload.Draft)
	switch status {
	case engine.OK:
		c.notePiece()
		return status
	case engine.TooLarge:
		c.Counters.Inc(stats.StoreTooLarge)
		if silent {
			c.Counters.Inc(stats.SilentTooLarge)
			c.cache.warnOnce(&c.cache.silentTooLarge,
				"a noreply store above the item size limit (-I) was dropped unseen; store_too_large_noreply counts these")
		}
	case engine.NoMemory:
		if c.postpone(req, size, false) {
			return engine.OK
		}
		c.Counters.Inc(stats.StoreNoMemory)
	}
	c.noteStore(req.Key, req, nil, status)
	c.storeFailed(req, req.Key, status)
	return status
}

// OutOfMemory gives up the client's upload, which could not be extended. Store is the
// request that it was for, or nil for an element.
func (c *Client) OutOfMemory(store *engine.Request) {
	if store != nil {
		c.Counters.Inc(stats.StoreNoMemory)
		c.noteStore(c.Upload.Draft.Key, store, nil, engine.NoMemory)
		c.storeFailed(store, c.Upload.Draft.Key, engine.NoMemory)
	}
	c.Discard()
}

// Store is the engine's Store of the client's upload, admitted and counted.
func (c *Client) Store(req *engine.Request, item *engine.Item) engine.Status {
	if status := c.admitUpload(c.Upload.Draft.Key); status != engine.OK {
		return status
	}
	c.withholdCAS(req)
	item.Class = 1 // A store that is refused has no class of its own.
	// The engine consumes the draft, and with it the key.
	c.handle.storedKey = append(c.handle.storedKey[:0], c.Upload.Draft.Key...)
	var status engine.Status
	if c.handle.recorder.Observed(events.Mutations | events.PrefixUse) {
		status = c.observeStore(req, item)
	} else {
		status = c.engineStore(req, item)
	}
	if status == engine.OnFlash {
		return status
	}
	if status == engine.OK && (req.Mode == engine.ModeAppend || req.Mode == engine.ModePrepend) {
		c.ChargeCopy(item.Bytes)
	}
	c.countStore(req, c.handle.storedKey, item, status)
	return status
}

// Put stores a small value that has come whole with its command, without an upload. It reports
// false if the store needs Allocate and Store after all, and has then done nothing.
func (c *Client) Put(req *engine.Request, value []byte, item *engine.Item) (status engine.Status, done bool) {
	h := c.handle
	if len(req.Key)+len(value) > engine.MaxPutBytes || req.Mode == engine.ModeAppend || req.Mode == engine.ModePrepend ||
		h.PutAllowance <= 0 || c.admitWriteOf(req.Key) != engine.OK {
		return engine.OK, false
	}
	if c.inGroup && c.Congested() { // Only an upload can wait for the replicas before it is stored.
		return engine.OK, false
	}
	h.PutAllowance -= len(value) + ItemOverheadBytes
	c.withholdCAS(req)
	item.Class = 1
	if h.recorder.Observed(events.Mutations | events.PrefixUse) {
		status = c.observePut(req, value, item)
	} else {
		status = h.engine.Put(req, value, item)
	}
	if refusesPut(status) {
		h.PutAllowance = 0 // Until an allocation succeeds, no store searches for memory twice.
		return status, false
	}
	c.countStore(req, req.Key, item, status)
	return status, true
}

// refusesPut reports whether an outcome of Put is left for Allocate to find again, and to deal with.
func refusesPut(status engine.Status) bool {
	return status == engine.NoMemory || status == engine.TooLarge
}

func (c *Client) countStore(req *engine.Request, key []byte, item *engine.Item, status engine.Status) {
	if status == engine.OK && c.handle.sampler.Wants(item.Hash) {
		c.handle.sampleStore(req, key, item)
	}
	c.hideCAS(item)
	c.Counters.Inc(stats.CmdSet)
	c.Counters.IncClass(item.Class, stats.ClassSets)
	switch {
	case status == engine.NoMemory:
		c.Counters.Inc(stats.StoreNoMemory)
		c.storeFailed(req, key, status)
	case !req.Has(engine.CompareCAS):
	case status == engine.Exists:
		c.Counters.Inc(stats.CASBadValues)
		c.Counters.IncClass(item.Class, stats.ClassCASBadValues)
	case status == engine.OK || status == engine.NotFound:
		c.countOutcome(status == engine.OK, item, stats.CASHits, stats.CASMisses, stats.ClassCASHits)
	}
}

// Delete is the engine's Delete, admitted and counted.
func (c *Client) Delete(req *engine.Request, item *engine.Item) engine.Status {
	if status := c.admitWriteOf(req.Key); status != engine.OK {
		return status
	}
	c.withholdCAS(req)
	var status engine.Status
	if c.handle.recorder.Observed(events.Deletions | events.PrefixUse) {
		status = c.observeDelete(req, item)
	} else {
		status = c.engineDelete(req, item)
	}
	if status == engine.OnFlash {
		return status
	}
	if status == engine.NoMemory { // There is no room for the item that was to mark the old value as gone.
		c.DropOutdated(req, req.Key)
	}
	if c.handle.sampler.Wants(item.Hash) && !req.Has(engine.Invalidate|engine.DropValue) && (status == engine.OK || status == engine.NotFound) {
		c.handle.sample(sizing.Removed, req.Key, item)
	}
	c.countOutcome(status == engine.OK, item, stats.DeleteHits, stats.DeleteMisses, stats.ClassDeleteHits)
	return status
}

// Increment is the engine's Increment, admitted and counted.
func (c *Client) Increment(req *engine.Request, item *engine.Item) (uint64, engine.Status) {
	if status := c.admitWriteOf(req.Key); status != engine.OK {
		return 0, status
	}
	c.withholdCAS(req)
	var number uint64
	var status engine.Status
	if c.handle.recorder.Observed(events.PrefixUse) {
		number, status = c.observeIncrement(req, item)
	} else {
		number, status = c.handle.engine.Increment(req, item)
	}
	if status == engine.OK && c.handle.sampler.Wants(item.Hash) {
		c.handle.sample(sizing.Stored, req.Key, item) // A client that finds no counter makes one.
	}
	c.hideCAS(item)
	if status == engine.OK || status == engine.NotFound {
		hit := status == engine.OK && item.Marks&engine.Created == 0
		if req.Has(engine.Decrement) {
			c.countOutcome(hit, item, stats.DecrHits, stats.DecrMisses, stats.ClassDecrHits)
		} else {
			c.countOutcome(hit, item, stats.IncrHits, stats.IncrMisses, stats.ClassIncrHits)
		}
	}
	return number, status
}

func (c *Client) countOutcome(hit bool, item *engine.Item, hits, misses stats.Counter, byClass stats.ClassCounter) {
	if hit {
		c.Counters.Inc(hits)
		c.Counters.IncClass(item.Class, byClass)
	} else {
		c.Counters.Inc(misses)
	}
}

// withholdCAS makes every comparison fail if CAS values are turned off.
func (c *Client) withholdCAS(req *engine.Request) {
	if c.cache.config.NoCAS {
		req.Options &^= engine.SetCAS
		req.CAS = math.MaxUint64
	}
}

func (c *Client) hideCAS(item *engine.Item) {
	if c.cache.config.NoCAS {
		item.CAS = 0
	}
}
