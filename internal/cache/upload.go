package cache

import (
	"bytes"

	"github.com/quiver-cache/quiver/engine"
)

// Upload is the value that a client is sending, between its allocation and its store.
type Upload struct {
	// Draft, if it is pinned, receives the value.
	Draft engine.Draft
	// Size is the length of the value.
	Size int

	onFailure OnFailure
	postponed *postponement
	// epoch is the worker's, as of when the value's key was found to be served here.
	epoch uint32
}

// postponement is an allocation that waits for memory.
type postponement struct {
	req     engine.Request
	element bool
}

func (c *Client) beginUpload(size int) {
	c.Upload.Size, c.Upload.epoch, c.value = size, c.handle.epoch, c.value[:0]
}

// admitUpload is admitWriteOf for a value that has been received. It discards one that is
// refused. Its key is placed again only if keys have moved since it was allocated.
func (c *Client) admitUpload(key []byte) engine.Status {
	if c.InCluster() && (c.Upload.epoch != c.handle.epoch || !c.runsHere(Serve, true)) && !c.serves(key, true) {
		return Elsewhere
	}
	status := c.AdmitWrite()
	if status != engine.OK {
		c.Discard()
	}
	return status
}

// PinsMatter reports whether enough is pinned or drafted to be the cause of a NoMemory.
func (c *Cache) PinsMatter() bool {
	memory := c.Memory()
	return memory.Pinned > memory.Limit/32
}

// postpone stands in for a draft that could not be allocated, if the memory may
// yet come free. The codec goes on as if it had one, and Extend makes it so.
func (c *Client) postpone(req *engine.Request, size int, element bool) bool {
	if !c.cache.PinsMatter() {
		return false
	}
	p := &postponement{req: *req, element: element}
	p.req.Key = bytes.Clone(req.Key)
	c.Upload.postponed = p
	c.Upload.Draft = engine.Draft{Key: p.req.Key, Unreserved: size}
	return true
}

// Postponed reports whether the upload has no draft yet.
func (u *Upload) Postponed() bool { return u.postponed != nil }

// Extend gives the draft its next piece, or its first if that was postponed. It
// reports false for lack of memory, and may then be called again.
func (c *Client) Extend() bool {
	p, draft, store := c.Upload.postponed, &c.Upload.Draft, c.handle.engine
	if p == nil {
		extended := store.Extend(draft) == engine.OK
		if extended {
			c.notePiece()
		}
		return extended
	}
	standIn := *draft
	var status engine.Status
	if p.element {
		status = store.AllocateElement(p.req.Key, standIn.Unreserved, draft)
	} else {
		status = store.Allocate(&p.req, standIn.Unreserved, draft)
	}
	if status != engine.OK {
		*draft = standIn
		return false
	}
	c.Upload.postponed = nil
	c.notePiece()
	return true
}

// Abandon gives up what has yet to be received, and returns its length.
func (u *Upload) Abandon() int {
	rest := len(u.Draft.Space) + u.Draft.Unreserved
	u.Draft.Space, u.Draft.Unreserved, u.postponed = nil, 0, nil
	return rest
}

// Discard frees the upload's draft, if it has one.
func (c *Client) Discard() {
	c.handle.engine.Discard(&c.Upload.Draft)
	c.Upload = Upload{}
}
