package cache

import "github.com/quiver-cache/quiver/engine"

// OnFailure says what becomes of a key's old value when a store fails for its
// size or for lack of memory. Each command does as it does in memcached.
type OnFailure uint8

const (
	// KeepOld is for the text and binary stores other than set.
	KeepOld OnFailure = iota
	// DropOld is for set. See [Client.DropOutdated].
	DropOld
	// DropOldInAnyMode is for ms. It is DropOld, except that a value that is too
	// large removes the old one whatever the mode and the CAS value.
	DropOldInAnyMode
)

// DropOutdated removes the value at key that a refused write would have replaced
// or extended. The writer has newer data, so a reader is better served by a miss.
// A value stays if the write's condition would have kept it: after an add, or
// under another CAS value. It reports whether that is for another node to do.
func (c *Client) DropOutdated(refused *engine.Request, key []byte) (elsewhere bool) {
	if refused.Mode == engine.ModeAdd {
		return false
	}
	if status := c.admitWriteOf(key); status != engine.OK {
		return status == Elsewhere
	}
	drop := engine.Request{Key: key, CAS: refused.CAS}
	if !refused.Has(engine.Invalidate) { // A write that invalidates goes ahead with an older CAS value too.
		drop.Options = refused.Options & engine.CompareCAS
	}
	c.handle.req = drop
	c.withholdCAS(&c.handle.req)
	c.handle.engine.Delete(&c.handle.req, &c.handle.item)
	return false
}

// storeFailed applies the OnFailure of the store in progress.
func (c *Client) storeFailed(req *engine.Request, key []byte, status engine.Status) {
	switch {
	case c.Upload.onFailure == DropOldInAnyMode && status == engine.TooLarge:
		c.DropOutdated(&engine.Request{}, key)
	case c.Upload.onFailure != KeepOld:
		c.DropOutdated(req, key)
	}
}
