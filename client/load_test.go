package client

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// No lease under these options runs out by itself.
var (
	patient = LoadOptions{TTL: time.Hour, Timeout: time.Hour}
	lenient = LoadOptions{TTL: time.Hour, Timeout: time.Hour, Stale: time.Minute}
)

var errSource = errors.New("the database is down")

func giving(value string) Loader {
	return func(context.Context) ([]byte, error) { return []byte(value), nil }
}

func never(t *testing.T) Loader {
	return func(context.Context) ([]byte, error) {
		t.Error("a loader ran that should not have")
		return nil, errSource
	}
}

// A gate is a loader that blocks until the test says how it goes on.
type gate struct {
	started chan context.Context
	next    chan Loader
}

func newGate(t *testing.T) *gate {
	g := &gate{make(chan context.Context, 16), make(chan Loader, 16)}
	t.Cleanup(func() { close(g.next) })
	return g
}

func (g *gate) load(ctx context.Context) ([]byte, error) {
	g.started <- ctx
	if next := <-g.next; next != nil {
		return next(ctx)
	}
	return nil, errSource
}

func (g *gate) await(t *testing.T) context.Context {
	t.Helper()
	select {
	case ctx := <-g.started:
		return ctx
	case <-time.After(patience):
		t.Fatal("the loader did not start")
		return nil
	}
}

func loadLater(ctx context.Context, c *Client, key string, options LoadOptions, load Loader) func() (string, error) {
	return background(func() (string, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		value, err := c.GetOrLoad(ctx, key, options, load)
		return string(value), err
	})
}

func loaded(t *testing.T, c *Client, key string, options LoadOptions, load Loader) step {
	return of(loadLater(t.Context(), c, key, options, load)())
}

func flightsOf(c *Client) int {
	c.router.flights.mu.Lock()
	defer c.router.flights.mu.Unlock()
	return len(c.router.flights.active)
}

func awaitFlights(t *testing.T, c *Client, n int) {
	t.Helper()
	eventually(t, fmt.Sprint(n, " flights were active"), func() bool { return flightsOf(c) == n })
}

// A site is two clients of one server, which share no more than two processes do.
type site struct {
	a, b *Client
	addr string
	key  string
	gate *gate
}

func newSite(t *testing.T, addr string) site {
	cfg := Config{Servers: []string{addr}}
	return site{connect(t, cfg), connect(t, cfg), addr, t.Name(), newGate(t)}
}

// holdLease returns once a's loader is running.
func (s site) holdLease(t *testing.T, options LoadOptions) func() (string, error) {
	t.Helper()
	wait := loadLater(t.Context(), s.a, s.key, options, s.gate.load)
	s.gate.await(t)
	return wait
}

// waitElsewhere returns once b is waiting for the lease.
func (s site) waitElsewhere(t *testing.T, load Loader) func() (string, error) {
	t.Helper()
	wait := loadLater(t.Context(), s.b, s.key, patient, load)
	awaitFlights(t, s.b, 1)
	return wait
}

var leaseTests = map[string]func(*testing.T, site){
	"a value is loaded once":          testLoadsOnce,
	"a lease is not a value":          testLeaseIsHidden,
	"a failed load is handed on":      testFailedLoads,
	"a write during the load wins":    testWritesDuringLoad,
	"the first caller may leave":      testFirstCallerLeaves,
	"a loader may not overrun":        testLoaderOverruns,
	"close gives the lease up":        testCloseReleases,
	"an invalidated value":            testInvalidate,
	"invalidating adds no lifetime":   testInvalidateAddsNoLifetime,
	"a probe keeps no lease":          testProbeKeepsNoLease,
	"a failed refresh":                testFailedRefresh,
	"an overdue lease is ended":       testOverdueLeases,
	"a value too large is returned":   testValueTooLarge,
	"another library's placeholder":   testForeignPlaceholder,
	"a caller waits for a few leases": testBoundedWaits,
}

func runLeaseTests(t *testing.T, addr string) {
	for name, run := range leaseTests {
		t.Run(name, func(t *testing.T) { run(t, newSite(t, addr)) })
	}
}

func arcusDialect(cfg *config.Config, _ *server.Options) { cfg.Dialect = config.Arcus }

func TestLeases(t *testing.T) {
	t.Run("memcached dialect", func(t *testing.T) { runLeaseTests(t, servertest.Start(t, nil).Addr()) })
	t.Run("arcus dialect", func(t *testing.T) { runLeaseTests(t, servertest.Start(t, arcusDialect).Addr()) })
	t.Run("forwarded", func(t *testing.T) {
		cluster := servertest.StartCluster(t, 2, nil)
		cluster.Give(1, 2)
		runLeaseTests(t, cluster[0].Addr())
	})
}

func testLoadsOnce(t *testing.T, s site) {
	for _, value := range []string{awkward, ""} {
		s.key += "+"
		options := patient
		options.Flags = 7
		first, second := s.holdLease(t, options), s.waitElsewhere(t, never(t))
		s.gate.next <- giving(value)
		of(first()).is(t, value)
		of(second()).is(t, value)
		loaded(t, s.b, s.key, patient, never(t)).is(t, value)
		item, err := s.b.Get(t.Context(), s.key)
		of(item, err).is(t, Item{Key: s.key, Value: []byte(value), Flags: 7, CAS: item.CAS})
	}
}

func testLeaseIsHidden(t *testing.T, s site) {
	ctx, first := t.Context(), s.holdLease(t, patient)
	valueOf(t, s.b, s.key).fails(t, ErrNotFound)
	of(s.b.GetAndTouch(ctx, s.key, time.Hour)).fails(t, ErrNotFound)
	of(s.b.GetMulti(ctx, []string{s.key})).is(t, map[string]Item{})
	of(s.b.Update(ctx, s.key, appending("x"))).fails(t, ErrNotFound)
	matches(t, s.b.Add(ctx, Item{Key: s.key}), ErrNotStored)
	s.gate.next <- giving("v")
	of(first()).is(t, "v")
	valueOf(t, s.b, s.key).is(t, "v")
}

func testFailedLoads(t *testing.T, s site) {
	for _, tc := range []struct {
		load Loader
		want string
	}{
		{func(context.Context) ([]byte, error) { return []byte("half"), errSource }, errSource.Error()},
		{func(context.Context) ([]byte, error) { panic("oops") }, "panicked: oops"},
		{func(context.Context) ([]byte, error) { runtime.Goexit(); return nil, nil }, "panicked"},
	} {
		s.key += "+"
		first, second := s.holdLease(t, patient), s.waitElsewhere(t, giving("second"))
		s.gate.next <- tc.load
		if value, err := first(); value != "" || err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %q and %v, want the error %q", value, err, tc.want)
		}
		of(second()).is(t, "second")
		awaitFlights(t, s.b, 0)
	}
}

func testWritesDuringLoad(t *testing.T, s site) {
	ctx := t.Context()
	for _, write := range []func() error{
		func() error { return s.b.Set(ctx, Item{Key: s.key, Value: []byte("new")}) },
		func() error { return s.b.Delete(ctx, s.key) },
		func() error { return s.b.Invalidate(ctx, s.key, time.Minute) },
		func() error { return s.b.FlushAll(ctx) },
		func() error { return errorOf(s.b.UpdateOrCreate(ctx, s.key, 0, creating(t, "new"))) },
	} {
		s.key += "+"
		first := s.holdLease(t, lenient)
		matches(t, write(), nil)
		// A caller that comes after the write must not share the old load.
		loaded(t, s.a, s.key, lenient, giving("new")).is(t, "new")
		s.gate.next <- giving("old")
		of(first()).is(t, "old")
		valueOf(t, s.b, s.key).is(t, "new")
	}
	first := s.holdLeaseOn(t, "deleted")
	matches(t, s.b.Delete(ctx, s.key+"deleted"), nil)
	s.gate.next <- giving("old")
	of(first()).is(t, "old")
	valueOf(t, s.b, s.key+"deleted").fails(t, ErrNotFound)
}

func (s site) holdLeaseOn(t *testing.T, suffix string) func() (string, error) {
	s.key += suffix
	return s.holdLease(t, patient)
}

func testFirstCallerLeaves(t *testing.T, s site) {
	type name struct{}
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), name{}, "first"))
	first := loadLater(ctx, s.a, s.key, patient, s.gate.load)
	loaderCtx := s.gate.await(t)
	second := loadLater(t.Context(), s.a, s.key, patient, never(t))
	cancel()
	matches(t, errorOf(first()), context.Canceled, ErrNotExecuted)
	of(loaderCtx.Value(name{}), loaderCtx.Err()).is(t, "first")
	s.gate.next <- giving("v")
	of(second()).is(t, "v")
}

func testLoaderOverruns(t *testing.T, s site) {
	loaded(t, s.a, s.key, LoadOptions{Timeout: time.Millisecond}, s.gate.load).fails(t, context.DeadlineExceeded)
	matches(t, s.gate.await(t).Err(), context.DeadlineExceeded)
	loaded(t, s.b, s.key, patient, giving("v")).is(t, "v")
}

func testCloseReleases(t *testing.T, s site) {
	s.a.router.flights.second = patience // Close waits as long as the release takes.
	first, second := s.holdLease(t, patient), s.waitElsewhere(t, giving("v"))
	s.a.Close()
	of(first()).fails(t, ErrClosed)
	of(second()).is(t, "v")
	loaded(t, s.a, s.key, patient, never(t)).fails(t, ErrClosed)
}

func (s site) invalidateOld(t *testing.T) {
	matches(t, s.a.Set(t.Context(), Item{Key: s.key, Value: []byte("old")}), nil)
	matches(t, s.a.Invalidate(t.Context(), s.key, time.Hour), nil)
}

func testInvalidate(t *testing.T, s site) {
	matches(t, s.a.Invalidate(t.Context(), s.key, time.Hour), ErrNotFound)
	s.invalidateOld(t)
	valueOf(t, s.a, s.key).fails(t, ErrNotFound)
	of(s.holdLease(t, lenient)()).is(t, "old")
	strict := s.waitElsewhere(t, never(t))
	loaded(t, s.b, s.key, lenient, never(t)).is(t, "old")
	s.gate.next <- giving("new")
	of(strict()).is(t, "new")
}

func testInvalidateAddsNoLifetime(t *testing.T, s site) {
	s.invalidateOld(t)
	same(t, timeLeft(t, s.a, s.key).Round(time.Hour), time.Hour)
	matches(t, s.a.Invalidate(t.Context(), s.key, day), nil)
	same(t, timeLeft(t, s.a, s.key).Round(time.Hour), time.Hour)
}

func testProbeKeepsNoLease(t *testing.T, s site) {
	s.invalidateOld(t)
	p := s.a.metaProbe(s.key)
	matches(t, errorOf(doOn(t.Context(), s.a, "", p.command, p.parse)), nil)
	other := texttest.Dial(t, s.addr)
	eventually(t, "the lease was free", func() bool { return strings.Contains(other.Ask("mg "+s.key), "W") })
	valueOf(t, s.a, s.key).fails(t, ErrNotFound)
}

func testFailedRefresh(t *testing.T, s site) {
	s.invalidateOld(t)
	of(s.holdLease(t, lenient)()).is(t, "old")
	s.gate.next <- nil
	awaitFlights(t, s.a, 0)
	valueOf(t, s.a, s.key).fails(t, ErrNotFound)
	loaded(t, s.b, s.key, lenient, giving("new")).is(t, "old")
	awaitFlights(t, s.b, 0)
	valueOf(t, s.a, s.key).is(t, "new")
}

func testOverdueLeases(t *testing.T, s site) {
	s.b.router.flights.second = time.Microsecond
	s.holdLeaseOn(t, "touched")
	matches(t, s.b.Touch(t.Context(), s.key+"touched", Forever), nil)
	loaded(t, s.b, s.key+"touched", patient, giving("new")).is(t, "new")

	for _, options := range []LoadOptions{patient, lenient} {
		s.key += "+"
		s.invalidateOld(t)
		s.holdLease(t, lenient)
		eventually(t, "the stale value was replaced", func() bool {
			value, err := s.b.GetOrLoad(t.Context(), s.key, options, giving("new"))
			matches(t, err, nil)
			return string(value) == "new"
		})
	}
}

func testValueTooLarge(t *testing.T, s site) {
	large := strings.Repeat("v", 2<<20)
	value, err := s.a.GetOrLoad(t.Context(), s.key, patient, giving(large))
	of(len(value), err).is(t, len(large))
	loaded(t, s.b, s.key, patient, giving("small")).is(t, "small")
}

func testForeignPlaceholder(t *testing.T, s site) {
	other := texttest.Dial(t, s.addr)
	other.Expect("mg "+s.key+" N3600", "HD W")
	waiter := s.waitElsewhere(t, never(t))
	matches(t, s.a.Set(t.Context(), Item{Key: s.key, Value: []byte("theirs")}), nil)
	of(waiter()).is(t, "theirs")
}

func testBoundedWaits(t *testing.T, s site) {
	other := texttest.Dial(t, s.addr)
	// Each step replaces one lease by another in a single command, so b can win none.
	lease := func() {
		other.Expect(fmt.Sprintf("ms %s 0 T3600 E%d\r\n", s.key, newLeaseCAS()), "HD")
	}
	lease()
	waiter := loadLater(t.Context(), s.b, s.key, patient, s.gate.load)
	eventually(t, "it loaded without a lease", func() bool { lease(); return len(s.gate.started) > 0 })
	s.gate.next <- giving("v")
	of(waiter()).is(t, "v")
	valueOf(t, s.b, s.key).fails(t, ErrNotFound)
}

func TestAValueIsFreshThenStaleThenGone(t *testing.T) {
	srv := servertest.Start(t, nil)
	s := newSite(t, srv.Addr())
	loaded(t, s.a, s.key, lenient, giving("first")).is(t, "first")
	srv.Advance(lenient.TTL - time.Second)
	loaded(t, s.a, s.key, lenient, never(t)).is(t, "first")

	srv.Advance(time.Second)
	of(s.holdLease(t, lenient)()).is(t, "first")
	loaded(t, s.b, s.key, lenient, never(t)).is(t, "first")
	s.gate.next <- giving("second")
	awaitFlights(t, s.a, 0)
	loaded(t, s.b, s.key, lenient, never(t)).is(t, "second")

	srv.Advance(lenient.TTL + lenient.Stale)
	loaded(t, s.b, s.key, lenient, giving("third")).is(t, "third")
}

func TestServersThatCannotLeaseSaySo(t *testing.T) {
	for _, reply := range []string{"ERROR unknown command", "ERROR", "CLIENT_ERROR invalid flag", "CLIENT_ERROR invalid or duplicate flag"} {
		c := connectTo(t, always(t, reply))
		loaded(t, c, "k", patient, never(t)).fails(t, ErrNotSupported)
		matches(t, c.Invalidate(t.Context(), "k", time.Second), ErrNotSupported)
	}

	noCAS := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.NoCAS = true })
	c := connect(t, Config{Servers: []string{noCAS.Addr()}})
	loaded(t, c, "k", patient, never(t)).fails(t, ErrNotSupported)
	awaitFlights(t, c, 0)
	matches(t, c.Add(t.Context(), Item{Key: "k"}), nil)
	of(c.Update(t.Context(), "k", appending("x"))).fails(t, ErrNotSupported)

	matches(t, c.SopCreate(t.Context(), "set", CreateOptions{}), nil)
	loaded(t, c, "set", patient, never(t)).fails(t, ErrNotStored)
}

func TestALeaseWonForACallerThatHasLeftIsUsed(t *testing.T) {
	a, arrived, reply := holding(t)
	c, g := connectTo(t, a), newGate(t)
	ctx, cancel := context.WithCancel(t.Context())
	wait := loadLater(ctx, c, "k", patient, g.load)
	<-arrived
	cancel()
	matches(t, errorOf(wait()), context.Canceled, ErrNotExecuted)
	reply <- "VA 0 c5 W,"
	g.await(t)
	g.next <- giving("v")
	same(t, <-arrived, []string{"cas k 0 3600 1 5|v"})
	reply <- "STORED"
}

// A replica has a lease's CAS value, but not the mark that it was handed out.
func TestALeaseSurvivesAFailover(t *testing.T) {
	asked := make(chan string, 1)
	old := serve(t, func(commands []string) string {
		_, cas, _ := strings.Cut(commands[0], " E")
		asked <- cas
		return hangUp
	})
	successor := serve(t, func(commands []string) string {
		if strings.HasPrefix(commands[0], "mg ") {
			return lines("VA 0 c" + <-asked + ",")
		}
		return lines("STORED")
	})
	c := connectGroup(t, old, successor)
	old.locked(func() {
		first := old.handle
		old.handle = func(commands []string) string {
			c.router.update(oneGroup(successor))
			return first(commands)
		}
	})
	loaded(t, c.WithReadPreference(ReadSlave), "k", patient, giving("v")).is(t, "v")
	same(t, len(old.received()), 1)
	same(t, len(successor.received()), 2)
}
