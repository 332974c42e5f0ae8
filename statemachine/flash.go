package statemachine

import (
	"math/rand/v2"
	"time"
)

// With a flash tier a connection may wait for two things: for values to be read, and for
// the tier to free the memory that its stores or those values need.

// flashPollTime is how often a worker whose stores wait for the tier looks whether they still must.
const flashPollTime = time.Millisecond

// holdsStores reports whether stores, and reads from flash, must wait.
func (w *Worker) holdsStores() bool { return w.holdingStores || w.awaitingFlash }

// mustHold is holdsStores for one connection. Another node's calls wait only for the tier, and
// only for maxRelayedWait at a time, since those of all its clients would time out behind them.
func (c *conn) mustHold() bool {
	if s := c.session; s.Cache.Relayed {
		return c.worker.awaitingFlash && !s.WaitedInVain
	}
	return c.worker.holdsStores() && c.session.CanWait()
}

// awaitFlash has the values read that the codec has asked for. Earlier replies are sent meanwhile.
func (c *conn) awaitFlash() (next state, wait bool) {
	s, resume := c.session, stateNewCmd
	if s.Cache.Upload.Draft.Pin != 0 {
		resume = stateNread
	}
	if !s.Cache.Fetching() {
		c.worker.checkMemory()
		if c.mustHold() {
			s.Cache.DropFetched()
			return c.suspend(needStores, resume)
		}
		if !s.Cache.StartFetch(s.CanWait() && !s.WaitedInVain) {
			c.worker.checkMemory()
			if c.mustHold() {
				return c.suspend(needStores, resume)
			}
			return c.suspend(needReadRoom, resume)
		}
	}
	if !s.Out.Empty() || !s.Cache.Fetching() {
		return c.flushThen(resume), false
	}
	s.In.Shrink()
	s.Out.Reset()
	c.fetching = true
	return resume, true
}

// fetched follows the end of the connection's reads, which may come while it is still sending.
func (c *conn) fetched() {
	if c.fetching {
		c.fetching = false
		c.drive()
	}
}

// reviewFlashHold resumes the stores that wait for the tier, until it falls behind again.
// It begins anywhere among them, or the first would take all the room each time.
func (w *Worker) reviewFlashHold(now time.Time) {
	if !w.awaitingFlash {
		return
	}
	w.awaitingFlash = w.cache.FlashBehind()
	w.visiting = append(w.visiting[:0], w.holders...)
	for i, first := 0, rand.IntN(len(w.visiting)+1); i < len(w.visiting); i++ {
		switch c := w.visiting[(first+i)%len(w.visiting)]; {
		case c.need != needStores || c.waitsForServer():
		case !c.mustHold():
			c.drive()
		case c.session.Cache.Relayed && now.Sub(c.holder.needSince) >= maxRelayedWait:
			c.tryLastTime()
		}
	}
	clear(w.visiting)
}
