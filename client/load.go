package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	defaultLoadTimeout = 10 * time.Second
	maxLoadDuration    = 29 * 24 * time.Hour // Keeps a Stale or Timeout from being read as a date.
	// maxLeaseWaits is how many leases a caller sees come to nothing before it stops
	// waiting, as on a key that is deleted more often than it can be loaded.
	maxLeaseWaits = 4
)

// A Loader fetches a key's value from its source. It runs on its own goroutine. Its
// context has the values of one caller's, and ends only after [LoadOptions.Timeout]
// or on [Client.Close], so the loader may outlive the call that it was given to.
type Loader func(ctx context.Context) ([]byte, error)

// LoadOptions says how [Client.GetOrLoad] loads and stores a value. All the callers
// of one key should give the same options.
type LoadOptions struct {
	// TTL is how long a loaded value is fresh, rounded up to a second. Zero is for ever.
	TTL time.Duration
	// Stale is how long after its TTL a value may be returned while one caller
	// refreshes it in the background. If it is not zero, a value marked by
	// [Client.Invalidate] may be returned too. It is at most 29 days.
	Stale time.Duration
	// Timeout is how long the loader may take. About a second later, other
	// processes give it up for dead. The default is 10 s.
	Timeout time.Duration
	// Flags are stored with the value, as in [Item].
	Flags uint32
}

func (o LoadOptions) expires() bool { return o.TTL > 0 }

// leaseSeconds has one to spare, since the server's next tick may come at once.
func (o LoadOptions) leaseSeconds() int64 { return wholeSeconds(o.Timeout) + 1 }

// storedTTL keeps a value through its stale time.
func (o LoadOptions) storedTTL() time.Duration {
	if !o.expires() || o.Stale == 0 {
		return o.TTL
	}
	const century = 100 * 365 * 24 * time.Hour // Later than any date that is sent; the sum cannot overflow.
	return time.Duration(wholeSeconds(min(o.TTL, century))+wholeSeconds(o.Stale)) * time.Second
}

func (o LoadOptions) check() error {
	switch {
	case o.TTL < 0 && o.TTL != Sticky && o.TTL != Forever:
		return invalid("the TTL of a loaded value must not be negative")
	case o.Stale < 0 || o.Stale > maxLoadDuration || o.Timeout < 0 || o.Timeout > maxLoadDuration:
		return invalid("Stale and Timeout must be from 0 to 29 days")
	}
	return nil
}

// GetOrLoad returns key's value. On a miss, one caller among all the processes that
// use the server runs load and stores the result, and the others wait for it.
//
// If the key is set, deleted, invalidated or flushed during the load, the result
// is returned to the callers that were waiting in this process, and not stored.
// They also share the loader's error, or a [PanicError]; then a caller in another
// process loads in its turn. A caller whose context ends leaves the load running.
//
// The right to load is a lease: an empty item under the key. This package's reads take
// it for a miss, Add finds it, and Set replaces it. Other libraries read an empty value.
// Do not use Append, Prepend, Incr or Decr on the key: the result would pass for a value.
// A waiting process checks the key at least every 50 ms. After four leases in a row have
// ended without a value, it runs load itself and does not store the result.
//
// An empty value is cached, but never served stale. A value that cannot be stored, and a
// failed background refresh, are logged. Even a hit needs a user who may write.
//
// It needs Quiver, or memcached 1.6.27 or later, and otherwise returns
// [ErrNotSupported]. If the server cannot be reached it returns that error, and
// does not call load.
func (c *Client) GetOrLoad(ctx context.Context, key string, options LoadOptions, load Loader) (_ []byte, err error) {
	ctx, end := c.begin(ctx, callOn("GetOrLoad", key))
	defer func() { end(err) }()
	if load == nil {
		return nil, invalid("the Loader is nil")
	}
	if err := options.check(); err != nil {
		return nil, err
	}
	options.Timeout = cmp.Or(options.Timeout, defaultLoadTimeout)
	l := &loading{client: c.masters(), ctx: ctx, key: key, options: options, load: load}
	for waits := 0; ; waits++ {
		found, err := l.lookUp(waits == maxLeaseWaits)
		if err != nil || found.flight == nil {
			return found.value, err
		}
		f := found.flight
		if !f.wait(ctx) {
			return nil, notExecuted(ctx.Err())
		}
		if f.loads { // Always so in the last round.
			return bytes.Clone(f.value), f.err
		}
	}
}

// Invalidate marks key's value as out of date, or returns [ErrNotFound]. The next
// [Client.GetOrLoad] loads it again, and for at most staleFor those that allow a
// stale value get the old one meanwhile. Other reads by this package miss. A load
// in progress is not stored. It needs the same servers as GetOrLoad.
//
// The value never lives longer for being invalidated, so a key that is invalidated
// more often than it can be loaded still loses its old value in time.
func (c *Client) Invalidate(ctx context.Context, key string, staleFor time.Duration) (err error) {
	ctx, end := c.begin(ctx, callOn("Invalidate", key))
	defer func() { end(err) }()
	if staleFor <= 0 || staleFor > maxLoadDuration {
		return invalid("staleFor must be positive and at most 29 days; Delete leaves no stale value")
	}
	// A missing key is sent the md too, so that a server that lacks it says so.
	life, err := c.readLifetime(ctx, key)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return explainMeta(beforeWrite(err))
	}
	cmd := keyed("md", key, replyMeta).word("I").flag("E", newLeaseCAS())
	if expiresInTime := err == nil && life.left > 0 && life.left <= staleFor; !expiresInTime {
		cmd.flag("T", uint64(wholeSeconds(staleFor)))
	}
	return explainMeta(c.send(ctx, cmd.end()))
}

// A loading is one call of GetOrLoad. It does not change, since the flights that
// the call starts go on using it.
type loading struct {
	client  *Client
	ctx     context.Context // The caller's.
	key     string
	options LoadOptions
	load    Loader
}

// A lookup is a value to return, or else a flight to wait for.
type lookup struct {
	value  []byte
	flight *flight
}

var errNoLease = fmt.Errorf("%w: the server gave no lease, as the key holds a collection or memory is full", ErrNotStored)

// lookUp reads the key, and takes its lease if that is free. Every caller asks the
// server, so that none joins a load that began before its own Delete.
func (l *loading) lookUp(lastRound bool) (lookup, error) {
	if l.client.router.flights.closing.Err() != nil { // A lease won now would never be used.
		return lookup{}, notExecuted(ErrClosed)
	}
	mine := newLeaseCAS()
	cmd := keyed("mg", l.key, replyBlock).word("v c").flag("N", uint64(l.options.leaseSeconds())).flag("E", mine)
	if l.options.expires() && l.options.Stale > 0 {
		cmd.flag("R", uint64(wholeSeconds(l.options.Stale)+1)) // It wins with less than this left.
	}
	// It is repeated as a read is, since a second attempt knows the first one's lease.
	found, err := doOn(l.ctx, l.client, "", cmd.read().end(), func(in *reader) (lookup, error) {
		item, err := parseMetaItem(in)
		if err != nil {
			return lookup{}, err
		}
		// This runs even if the caller has gone, so a lease that is won is always used.
		item.won = item.won || item.cas == mine
		return l.decide(item, lastRound)
	})
	if errors.Is(err, ErrNotFound) {
		return found, errNoLease
	}
	return found, explainMeta(beforeWrite(err))
}

// decide runs on the connection's goroutine, and must not block.
func (l *loading) decide(item metaItem, lastRound bool) (found lookup, err error) {
	held := lease{l, item.cas, len(item.value) == 0}
	outdated := item.stale || isLeaseCAS(item.cas)
	if !outdated && !item.won && !item.claimed {
		return lookup{value: item.value}, nil
	}
	// An empty value that is under a lease may be another library's placeholder.
	usable := !held.empty && (!outdated || l.options.Stale > 0)
	flights := l.client.router.flights
	switch {
	case item.cas == 0:
		if item.won && held.empty {
			_, _ = flights.load(held, held.discard) // At worst the placeholder expires.
		}
		return found, errNoCAS
	case item.won:
		found.flight, err = flights.load(held, held.fill)
	case lastRound && !usable:
		found.flight, err = flights.load(held, held.loadOnly)
	default:
		found.flight, err = flights.watch(held)
	}
	if usable {
		return lookup{value: item.value}, nil
	}
	return found, err
}
