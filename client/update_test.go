package client

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

const day = 24 * time.Hour

func appending(suffix string) func([]byte) ([]byte, error) {
	return func(value []byte) ([]byte, error) { return append(value, suffix...), nil }
}

func creating(t *testing.T, value string) func([]byte, bool) ([]byte, error) {
	return func(old []byte, found bool) ([]byte, error) {
		if found || old != nil {
			t.Errorf("found %q under a key that has no value", old)
		}
		return []byte(value), nil
	}
}

func timeLeft(t *testing.T, c *Client, key string) time.Duration {
	t.Helper()
	life, err := c.readLifetime(t.Context(), key)
	matches(t, err, nil)
	return life.left
}

// testUpdate runs on servers with real clocks, so its lifetimes are approximate.
func testUpdate(t *testing.T, c *Client) {
	ctx := t.Context()
	of(c.Update(ctx, "update", appending("x"))).fails(t, ErrNotFound)
	of(c.UpdateOrCreate(ctx, "update", time.Hour, creating(t, "a"))).is(t, []byte("a"))
	same(t, timeLeft(t, c, "update").Round(time.Hour), time.Hour)
	of(c.Update(ctx, "update", func([]byte) ([]byte, error) { return []byte("b"), errSource })).fails(t, errSource)
	valueOf(t, c, "update").is(t, "a")

	for _, ttl := range []time.Duration{0, time.Hour, 90 * day} {
		matches(t, c.Set(ctx, Item{Key: "update", Value: []byte("a"), Flags: 9, TTL: ttl}), nil)
		of(c.Update(ctx, "update", appending("b"))).is(t, []byte("ab"))
		item, err := c.Get(ctx, "update")
		of(item, err).is(t, Item{Key: "update", Value: []byte("ab"), Flags: 9, CAS: item.CAS})
		matches(t, c.CompareAndSwap(ctx, item), nil)
		same(t, timeLeft(t, c, "update").Round(time.Hour), ttl)
	}
	item, err := c.Get(ctx, "update")
	item.TTL = Forever
	of(c.CompareAndSwap(ctx, item), err).is(t, nil)
	same(t, timeLeft(t, c, "update"), time.Duration(0))
}

func testContendedUpdate(t *testing.T, c *Client) {
	// An attempt fails only if another succeeds, so these cannot run out of attempts.
	const writers, each = 8, 4
	var running sync.WaitGroup
	for range writers {
		running.Go(func() {
			for range each {
				matches(t, errorOf(c.UpdateOrCreate(t.Context(), "contended", time.Hour, func(value []byte, _ bool) ([]byte, error) {
					n, _ := strconv.Atoi(string(value))
					return strconv.AppendInt(nil, int64(n+1), 10), nil
				})), nil)
			}
		})
	}
	running.Wait()
	valueOf(t, c, "contended").is(t, strconv.Itoa(writers*each))
}

func TestUpdateKeepsTheExpiryToTheSecond(t *testing.T) {
	srv := servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		arcusDialect(cfg, opts)
		cfg.Limits.StickyBytes = 1 << 20
		// The server's clock is a week behind the client's.
		clock := opts.Clock
		offset := time.Since(clock()) - 7*day
		opts.Clock = func() time.Time { return clock().Add(offset) }
	})
	c, ctx := connect(t, Config{Servers: []string{srv.Addr()}}), t.Context()
	for _, tc := range []struct {
		name      string
		ttl       time.Duration
		meanwhile time.Duration
	}{
		{"immortal", 0, time.Second},
		{"sticky", Sticky, time.Second},
		{"last-second", time.Second, 0},
		{"down-to-the-last-second", 2 * time.Second, time.Second},
		{"a-tick", time.Minute, time.Second},
		{"a-slow-change", time.Hour, time.Minute},
		{"thirty-days", 30 * day, time.Second},
		{"a-date", 90 * day, 0},
		{"a-date-and-a-tick", 90 * day, time.Second},
		{"a-date-comes-within-thirty-days", 31 * day, 9 * day},
	} {
		matches(t, c.Set(ctx, Item{Key: tc.name, TTL: tc.ttl}), nil)
		want := timeLeft(t, c, tc.name)
		if want > 0 {
			want -= tc.meanwhile
		}
		of(c.Update(ctx, tc.name, func([]byte) ([]byte, error) {
			srv.Advance(tc.meanwhile)
			return []byte("new"), nil
		})).is(t, []byte("new"))
		valueOf(t, c, tc.name).is(t, "new")
		if got := timeLeft(t, c, tc.name); got != want {
			t.Errorf("%s has %v left, want %v", tc.name, got, want)
		}
	}
}

func TestUpdateMeetsOtherWriters(t *testing.T) {
	srv := servertest.Start(t, nil)
	c, ctx := connect(t, Config{Servers: []string{srv.Addr()}}), t.Context()
	c.router.attempts = 3
	update := func(meanwhile func()) (s step, runs int) {
		matches(t, c.Set(ctx, Item{Key: "k", Value: []byte("a"), TTL: time.Minute}), nil)
		value, err := c.Update(ctx, "k", func(value []byte) ([]byte, error) {
			runs++
			meanwhile()
			return append(value, '+'), nil
		})
		return of(string(value), err), runs
	}
	set := func() { matches(t, c.Set(ctx, Item{Key: "k", Value: []byte("b"), TTL: time.Hour}), nil) }

	s, _ := update(sync.OnceFunc(set))
	s.is(t, "b+")
	same(t, timeLeft(t, c, "k"), time.Hour)

	s, _ = update(func() { matches(t, c.Touch(ctx, "k", Forever), nil) })
	s.is(t, "a+")
	same(t, timeLeft(t, c, "k"), time.Duration(0))

	s, _ = update(func() { srv.Advance(time.Minute) })
	s.fails(t, ErrNotFound)

	s, runs := update(set)
	s.fails(t, ErrExists)
	same(t, runs, 3)

	matches(t, c.SopCreate(ctx, "set", CreateOptions{}), nil)
	of(c.UpdateOrCreate(ctx, "set", 0, creating(t, "v"))).fails(t, ErrTypeMismatch)
}

func TestUpdateUsesTheMasterAndFollowsItsRefusal(t *testing.T) {
	const attributes = "ATTR type=kv,ATTR expiretime=60,END"
	b := replying(t, attributes, "STORED", attributes)
	a := replying(t, "VALUE k 3 1 9,a,END", attributes, attributes, "SWITCHOVER "+b.addr)
	c := connectListed(t, oneGroup(a, b)).WithReadPreference(ReadSlave)
	of(c.Update(t.Context(), "k", appending("b"))).is(t, []byte("ab"))
	same(t, b.received()[1], []string{"cas k 3 60 2 9|ab"})
}

func TestAnUpdateIsInDoubtOnlyOnceItsWriteIsSent(t *testing.T) {
	const item, attributes = "VALUE k 0 1 9,a,END", "ATTR type=kv,ATTR expiretime=60,END"
	c := connectTo(t, replying(t, item, attributes, attributes, hangUp))
	of(c.Update(t.Context(), "k", appending("b"))).fails(t, ErrOutcomeUnknown)

	a, arrived, _ := holding(t)
	c = connectTo(t, a)
	ctx, cancel := context.WithCancel(t.Context())
	wait := background(func() ([]byte, error) { return c.Update(ctx, "k", appending("b")) })
	<-arrived
	cancel()
	matches(t, errorOf(wait()), ErrNotExecuted, context.Canceled)
}
