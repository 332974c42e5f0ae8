package client

import (
	"context"
	"errors"
	"math"
	"time"
)

// No store keeps an item's lifetime, so the client reads the seconds left and
// writes them back. If the server's clock ticks in between, the item gains a
// second, and a key that is updated without pause would never expire. So the
// store travels between two more readings, and is repeated if they show an error.

const maxCorrections = 8

// A probe is a command that reads an item's lifetime.
type probe struct {
	*command
	client *Client
	meta   bool
}

func (c *Client) metaProbe(key string) probe {
	return probe{command: keyed("mg", key, replyBlock).word("t c").read().end(), client: c, meta: true}
}

// A lifetime is a probe's answer, and the probe that this server understands.
type lifetime struct {
	probe        probe
	left         time.Duration // As a TTL.
	ofCollection bool
}

// withProbe calls use with getattr, which knows of sticky items. memcached lacks
// that, and is sent nothing until the second call, with mg.
func withProbe[T any](c *Client, key string, use func(probe) (T, error)) (T, error) {
	value, err := use(probe{command: arcus("getattr", key, replyBlock).word("type expiretime").read().end()})
	if errors.Is(err, ErrNotSupported) && errors.Is(err, ErrNotExecuted) {
		return use(c.metaProbe(key))
	}
	return value, err
}

func (p probe) parse(in *reader) (life lifetime, err error) {
	life.probe = p
	if p.meta {
		var item metaItem
		item, err = parseMetaItem(in)
		life.left = item.ttl
		if item.won {
			go p.returnLease(item.cas) // The connection's goroutine must not block.
		}
	} else {
		var a Attributes
		a, err = parseAttributes(in)
		life.left, life.ofCollection = a.TTL, err == nil && a.Type != "kv"
	}
	// An item that is gone, or going, has no version that a swap could match.
	if err != nil || life.left == -time.Second {
		life.left = time.Second
	}
	return life, err
}

// returnLease gives back the lease that any mg wins on a stale value, for which
// GetOrLoad would wait in vain. It keeps the CAS value, on which a swap may rest.
func (p probe) returnLease(cas uint64) {
	_ = p.client.send(p.client.router.life, keyed("md", p.key, replyMeta).word("I").flag("C", cas).flag("E", cas).end())
}

func (c *Client) readLifetime(ctx context.Context, key string) (lifetime, error) {
	return withProbe(c, key, func(p probe) (lifetime, error) { return doOn(ctx, c.masters(), "", p.command, p.parse) })
}

// A probedSwap is the time left just before and just after a swap.
type probedSwap struct {
	before, after time.Duration
	known         bool // Both probes found the item.
}

func parseProbedSwap(in *reader, p probe, store *command) (probedSwap, error) {
	before, beforeErr := p.parse(in)
	if isRefusal(beforeErr) {
		return probedSwap{}, beforeErr
	}
	_, err := store.parseStatus(in)
	if isRefusal(err) || store.losesStep(err) {
		return probedSwap{}, err
	}
	after, afterErr := p.parse(in)
	if isRefusal(afterErr) { // The swap has been answered, so it must not be sent again.
		in.fail(errors.New("the server refused a read"))
	}
	return probedSwap{before.left, after.left, beforeErr == nil && afterErr == nil}, err
}

// swapKeeping is a compare-and-swap that leaves the item's expiry as it is.
func (c *Client) swapKeeping(ctx context.Context, item Item, life lifetime) error {
	expiry := expiryOf(life.left)
	store, p := swapAt(item, expiry), life.probe
	all := &command{request: together(p.command, store, p.command), key: item.Key, err: store.err}
	seen, err := doOn(ctx, c, "", all, func(in *reader) (probedSwap, error) { return parseProbedSwap(in, p, store) })
	if err != nil || !seen.known {
		return err
	}
	// A date was worked out on the client's clock, so only the second probe shows its effect.
	isDate := expiry > maxRelativeSeconds
	if isDate && seen.before == seen.after || !isDate && seen.before == life.left {
		return nil
	}
	right := expiryOf(seen.before)
	if isDate && right > maxRelativeSeconds {
		right = int(min(int64(expiry)+int64((seen.before-seen.after)/time.Second), math.MaxInt32))
	}
	c.correctExpiry(ctx, item.Key, seen.after, right)
	return nil
}

func expiryOf(ttl time.Duration) int { return new(command).expiry(ttl) }

// swapAt is a compare-and-swap with an expiry in the protocol's own terms.
func swapAt(item Item, expiry int) *command {
	return keyed("cas", item.Key, replyStored).uint(uint64(item.Flags)).int(expiry).
		uint(uint64(len(item.Value))).uint(item.CAS).data(item.Value)
}

// correctExpiry gives key the right expiry if it still has the wrong time left,
// which other clients' updates pass on. A touch could not test for that, and might
// undo a Set. The swap has succeeded, so a failure here is not the caller's.
func (c *Client) correctExpiry(ctx context.Context, key string, wrong time.Duration, right int) {
	for range maxCorrections {
		now, err := c.readForUpdate(ctx, key)
		if err != nil || !now.found || now.life.left != wrong {
			return
		}
		if err := c.send(ctx, swapAt(now.item, right)); !errors.Is(err, ErrExists) {
			return
		}
	}
}
