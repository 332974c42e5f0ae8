package cache

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/sizing"
)

// Estimate returns the hit ratios at other memory limits. It reports false if there can be
// none, because the cache does not evict, or has a flash tier to evict to.
func (c *Cache) Estimate() (sizing.Estimate, bool) {
	return c.estimator.Estimate(), c.estimates()
}

func (c *Cache) estimates() bool { return c.flash == nil && !c.config.NoEviction }

// ResetEstimate has the estimate rest on later reads alone.
func (c *Cache) ResetEstimate() { c.estimator.Reset() }

// The methods below tell the estimator of a command on a key that is in its sample.

func (h *Handle) sample(kind sizing.Kind, key []byte, item *engine.Item) {
	h.sampler.Add(kind, key, item, h.Now)
}

func (h *Handle) sampleGet(req *engine.Request, item *engine.Item, status engine.Status) {
	// A placeholder that Vivify has made counts as a miss, and the store that follows it as the answer.
	found := status == engine.OK && item.Marks&engine.Created == 0
	switch touch := req.Has(engine.Touch); {
	case touch && found:
		h.sample(sizing.Changed, req.Key, item)
	case touch:
		h.sample(sizing.MissedTouch, req.Key, &engine.Item{Hash: item.Hash, Expiry: req.Expiry})
	case found:
		h.sample(sizing.Hit, req.Key, item)
	default:
		h.sample(sizing.Miss, req.Key, item)
	}
}

func (h *Handle) sampleStore(req *engine.Request, key []byte, item *engine.Item) {
	if req.Mode == engine.ModeSet || req.Mode == engine.ModeAdd {
		h.sample(sizing.Stored, key, item)
	} else {
		h.sample(sizing.Changed, key, item)
	}
}

// sampleCollection looks the collection up again, since a result does not describe it.
func (h *Handle) sampleCollection(req *engine.CollectionRequest, result *engine.CollectionResult) {
	h.req = engine.Request{Key: req.Key, Options: engine.Peek | engine.NoValue | engine.AnyType}
	found := h.engine.Get(&h.req, &h.item) == engine.OK
	switch {
	case !changes(req) && found:
		h.sample(sizing.Hit, req.Key, &h.item)
	case !changes(req):
		h.sample(sizing.Miss, req.Key, &h.item)
	case result.Dropped:
		h.sample(sizing.Removed, req.Key, &h.item)
	case result.Created, found && req.Op == engine.OpCreate:
		h.sample(sizing.Stored, req.Key, &h.item)
	case found:
		h.sample(sizing.Changed, req.Key, &h.item)
	}
}
