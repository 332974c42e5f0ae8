package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// CompareAndSwap stores item if the server still has the version item.CAS. It
// returns [ErrExists] if that has changed, and [ErrNotFound] if it is gone.
//
// A zero TTL, which is what reads return, keeps the item's lifetime at the cost of
// a second round trip. [Forever] ends it. memcached before 1.6 cannot report a
// lifetime, and there zero is for ever.
func (c *Client) CompareAndSwap(ctx context.Context, item Item) (err error) {
	ctx, end := c.begin(ctx, callOn("CompareAndSwap", item.Key))
	defer func() { end(err) }()
	if item.TTL != 0 {
		return c.send(ctx, swap(item))
	}
	life, err := c.readLifetime(ctx, item.Key)
	switch {
	case errors.Is(err, ErrNotSupported):
		return c.send(ctx, swap(item))
	case err != nil:
		return beforeWrite(err)
	}
	return c.swapKeeping(ctx, item, life)
}

func swap(item Item) *command { return storage("cas", item).uint(item.CAS).data(item.Value) }

// Update replaces key's value with what change makes of it, and returns the new
// value. It keeps the item's flags and lifetime. A missing key is [ErrNotFound].
//
// If another client writes the key meanwhile, Update starts again, so change may
// run several times and should have no other effect. After 40 attempts the error
// is [ErrExists]. If change returns an error, Update stores nothing and returns it.
func (c *Client) Update(ctx context.Context, key string, change func(value []byte) ([]byte, error)) ([]byte, error) {
	if change == nil {
		return c.update(ctx, "Update", key, 0, nil)
	}
	return c.update(ctx, "Update", key, 0, func(value []byte, found bool) ([]byte, error) {
		if !found {
			return nil, ErrNotFound
		}
		return change(value)
	})
}

// UpdateOrCreate is Update, but on a miss it calls change with found false, and
// stores the result with flags 0 and the given TTL.
func (c *Client) UpdateOrCreate(ctx context.Context, key string, ttl time.Duration, change func(value []byte, found bool) ([]byte, error)) ([]byte, error) {
	return c.update(ctx, "UpdateOrCreate", key, ttl, change)
}

func (c *Client) update(ctx context.Context, method, key string, ttl time.Duration, change func([]byte, bool) ([]byte, error)) (_ []byte, err error) {
	ctx, end := c.begin(ctx, callOn(method, key))
	defer func() { end(err) }()
	if change == nil {
		return nil, invalid("the function is nil")
	}
	for attempt := range c.router.attempts {
		if attempt > 0 {
			// A random pause keeps rivals from colliding again.
			if err := sleep(ctx, rand.N(min(250*time.Microsecond<<min(attempt, 10), maxRetryDelay))); err != nil {
				return nil, notExecuted(err)
			}
		}
		old, err := c.readForUpdate(ctx, key)
		if err != nil {
			return nil, beforeWrite(err)
		}
		value, err := change(old.item.Value, old.found)
		if err != nil {
			return nil, err
		}
		switch err := c.supersede(ctx, old, value, ttl); {
		case err == nil:
			return value, nil
		case !errors.Is(err, ErrExists) && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrNotStored):
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w: other clients wrote it first in all of %d attempts", ErrExists, c.router.attempts)
}

// A version is what an update found under its key. A lease has a CAS value, and
// counts as not found.
type version struct {
	item  Item
	found bool
	life  lifetime
}

func (c *Client) readForUpdate(ctx context.Context, key string) (version, error) {
	get := keyed("gets", key, replyBlock).end()
	return withProbe(c, key, func(p probe) (version, error) {
		// The value comes first, so a write between the two makes the swap fail.
		both := &command{request: together(get, p.command), key: key, readOnly: true, err: get.err}
		return doOn(ctx, c.masters(), "", both, func(in *reader) (version, error) { return parseVersion(in, get, p) })
	})
}

func parseVersion(in *reader, get *command, p probe) (version, error) {
	item, err := get.parseItemOrLease(in)
	if isRefusal(err) {
		return version{}, err
	}
	life, lifeErr := p.parse(in)
	switch {
	case in.err != nil:
		return version{}, in.err
	case isRefusal(lifeErr):
		return version{}, lifeErr
	case errors.Is(err, ErrNotFound) && life.ofCollection:
		return version{}, ErrTypeMismatch
	case errors.Is(err, ErrNotFound), isLeaseCAS(item.CAS):
		return version{item: Item{Key: get.key, CAS: item.CAS}}, nil
	case err != nil:
		return version{}, err
	case item.CAS == 0:
		return version{}, errNoCAS
	case errors.Is(lifeErr, ErrNotFound): // It has just gone, so the swap will fail.
		return version{item: item, found: true, life: life}, nil
	}
	return version{item: item, found: true, life: life}, lifeErr
}

// supersede stores value if the key still holds old. The TTL is for a new item.
func (c *Client) supersede(ctx context.Context, old version, value []byte, ttl time.Duration) error {
	item := old.item
	item.Value, item.TTL = value, ttl
	switch {
	case old.found:
		return c.swapKeeping(ctx, item, old.life)
	case item.CAS != 0:
		return c.send(ctx, swap(item))
	}
	return c.send(ctx, storage("add", item).data(value))
}

// beforeWrite corrects the error of a read that was to come before a write. That
// the read went unanswered does not put the write in doubt.
func beforeWrite(err error) error {
	if cause, ok := errors.AsType[*NodeError](err); ok && errors.Is(err, ErrOutcomeUnknown) {
		return notExecuted(cause)
	}
	return err
}
