package cache

import (
	"net/netip"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/flash"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// Waker resumes a connection that waits. Wake may be called from any goroutine,
// and is harmless after the connection has closed.
type Waker interface {
	Wake()
}

// Client is one connection as the cache sees it. Its operations are admitted,
// counted, and charged to its turn.
type Client struct {
	Role auth.Role
	// ID is the connection's descriptor. Peer is not valid for a unix socket.
	ID   int
	Peer netip.AddrPort

	Upload Upload
	// Counters are the worker's.
	Counters *stats.Counters

	handle *Handle
	cache  *Cache
	waker  Waker
	// steps is how many more the turn has.
	steps int

	// leased says that the lease has been found valid since the last requests arrived.
	inGroup, leased, held bool
	dependency            dependency
	// wrote says that a write has been admitted since CongestedAfterWrite.
	wrote bool

	fetches flash.Client
	// fetchRefused says that the latest reads have found no memory, and will not.
	fetchRefused bool
	// fetchPostponed says that they have found none yet, after their time in the queue.
	fetchPostponed bool
	routing
}

// NewClient returns a client without a role, which may serve one connection after another.
func (h *Handle) NewClient(waker Waker) Client {
	return Client{Counters: &h.recorder.Counters, handle: h, cache: h.cache, waker: waker, inGroup: h.gate != nil}
}

// A step is about the work of one get. So much of other work costs a step.
const (
	visitsPerStep      = 64
	namesPerStep       = 4
	copiedBytesPerStep = 16 << 10
)

// BeginTurn lets the client work for so many steps before its neighbours run.
func (c *Client) BeginTurn(steps int) { c.steps, c.leased, c.placed = steps, false, false }

// Charge counts work against the turn. All work that a connection causes goes through here.
func (c *Client) Charge(steps int) { c.steps -= steps }

// ChargeCopy counts the copying of so many bytes.
func (c *Client) ChargeCopy(bytes int) { c.Charge(bytes / copiedBytesPerStep) }

// ChargeWholeCache counts a call that takes every lock of the engine.
func (c *Client) ChargeWholeCache() { c.Charge(c.cache.engine.Parts()) }

// EndTurn spends the rest of the turn. A listing begins so: it then runs among the
// connections that have yielded, whose work in one round is bounded.
func (c *Client) EndTurn() { c.steps = min(c.steps, 0) }

// StepsLeft is zero or less once the turn is spent.
func (c *Client) StepsLeft() int { return c.steps }

// Post runs job on the client's worker, or reports false if that has stopped. Any goroutine may call it.
func (c *Client) Post(job func()) bool { return c.handle.post(job) }

// Now is the worker's clock.
func (c *Client) Now() engine.Time { return c.handle.Now }

// Limits returns the limits in force.
func (c *Client) Limits() engine.Limits { return c.cache.Limits() }

// Prefetch says that these keys are about to be used, in this order.
func (c *Client) Prefetch(keys [][]byte) { c.handle.engine.Prefetch(keys) }

// Expect says that a key will be used after those of about two other clients.
func (c *Client) Expect(key []byte) { c.handle.engine.Expect(key) }

// Values returns what reads and releases the values that the client is given.
func (c *Client) Values() engine.ValueReader { return c.handle.engine }

// maxRelativeExptime is the longest lifetime in seconds; more is a Unix time.
const maxRelativeExptime = 30 * 24 * 60 * 60

// Expiry turns a protocol's exptime into a time. A date beyond the engine's clock
// becomes the last that it has.
func (c *Client) Expiry(exptime int64) engine.Time {
	switch {
	case exptime == 0:
		return engine.Never
	case exptime == -1 && c.cache.rules.StickyItems:
		return engine.Sticky
	case exptime < 0:
		return engine.Expired
	case exptime <= maxRelativeExptime:
		return c.Now() + engine.Time(exptime)
	case exptime <= int64(c.Now()):
		c.Counters.Inc(stats.PastDates)
		c.cache.warnOnce(&c.cache.pastDate,
			"a client sent a lifetime above 30 days, which is read as a Unix time and has passed; exptime_past_date counts these")
		return engine.Expired
	default:
		return engine.Time(min(exptime, int64(engine.Sticky-1)))
	}
}

// SecondsLeft returns an item's remaining life, or -1 if it does not expire.
func (c *Client) SecondsLeft(expiry engine.Time) int64 {
	if expiry == engine.Never || expiry == engine.Sticky {
		return -1
	}
	return max(int64(expiry)-int64(c.Now()), 0)
}
