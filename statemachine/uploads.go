package statemachine

import "sync/atomic"

// An upload that is within smallUploadBytes of its end never waits for other uploads.
const smallUploadBytes = 32 << 10

// uploadTotals are sums over the uploads of all workers that have outlasted a turn.
type uploadTotals struct {
	// held is the memory that they have, and announced what they will have at their ends.
	held, announced atomic.Int64
}

func (u *uploadTotals) add(held, announced int) {
	if held != 0 || announced != 0 {
		u.held.Add(int64(held))
		u.announced.Add(int64(announced))
	}
}

// extend gives a draft its next piece, or its first if that was postponed. If
// it cannot, it returns what the connection needs.
func (c *conn) extend() need {
	upload := &c.session.Cache.Upload
	switch {
	case c.worker.awaitingFlash && c.mustHold():
		return needStores
	case !upload.Postponed() && upload.Draft.Unreserved > smallUploadBytes && c.session.CanWait() && !c.mayExtend():
		return needUploadTurn
	case !c.session.Cache.Extend():
		return needMemory
	}
	if c.holder.need.suspends() {
		c.holder.endWait(c.worker.hub.Clock())
	}
	c.worker.noteWritten(len(upload.Draft.Space))
	return needNothing
}

// mayExtend keeps uploads from filling the cache with values of which none can finish.
func (c *conn) mayExtend() bool {
	if c.session.Cache.Relayed { // The other node has all of the value, and its clients wait behind it.
		return true
	}
	shared, size := c.worker.arbiter, int64(c.session.Cache.Upload.Size)
	held, memory := shared.uploads.held.Load(), c.worker.cache.Memory()
	// This is the banker's algorithm: an upload goes on if all of it fits beside what
	// the others hold now. It leaves as much again, so that smaller values can pass.
	if held-int64(c.holder.holds[uploadMemory])+2*size <= memory.Limit/2 {
		return true
	}
	// Nobody need wait if all can finish together.
	announced := shared.uploads.announced.Load() - int64(c.holder.announced) + size
	if announced <= max(memory.Limit/8*5, held+memory.Free-memory.Limit/16) {
		return true
	}
	return c.takeTurn(&c.uploadTicket, &shared.uploadTurns)
}

// awaitMemory has a body wait for what it needs, or refuses it if that is of no use.
func (c *conn) awaitMemory(need need) (next state, wait bool) {
	if !c.session.CanWait() || c.session.WaitedInVain && need != needStores || need == needMemory && !c.worker.cache.PinsMatter() {
		return c.outOfMemory()
	}
	return c.suspend(need, stateNread)
}
