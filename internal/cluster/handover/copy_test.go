package handover

import (
	"flag"
	"fmt"
	"maps"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

var seeds = flag.Uint64("seeds", 12, "how many seeds the hand-over's property test runs")

func memory(bytes int64) func(*config.Config) {
	return func(cfg *config.Config) { cfg.Limits.MemoryBytes, cfg.Limits.StickyBytes = bytes, bytes/4 }
}

// skipIfShort spares the race detector a long case that runs no code that the others do not.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("a long variant of other cases")
	}
}

func TestReceiversEndWithExactlyTheMovingKeys(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if seed >= 4 {
				skipIfShort(t)
			}
			source := newNode(t, "source", memory(16<<20), func(cfg *config.Config) {
				if seed%4 == 3 {
					cfg.Engine = "simple"
				}
			})
			plain, grouped := newNode(t, "a"), newGroup(t, "b", largeBacklog)
			receivers := []*node{plain, grouped.node}
			plan := planFor(receivers...)
			var own []recordtest.Contents
			for _, r := range receivers {
				for _, prefix := range []string{"", "a:", "b:", "0-", "a:0-"} {
					r.fill(prefix, 300, "old")
				}
				own = append(own, within(r.contents(), r.arcs, false))
			}
			workload := recordtest.NewWorkload(source.engine, seed)
			workload.Keys = 12 << (seed % 3 * 3)
			workload.Run(5000)
			large, stored := strings.Repeat("v", 3000), 0
			push := func(count int) { // Enough of these cause evictions.
				for range count {
					stored++
					source.set(fmt.Sprint("b:large", stored), large)
				}
			}
			push(6000)
			source.bytesPerSecond = 200 << 20

			var rounds int
			enough := make(chan struct{})
			stop := repeat(t, func() {
				workload.Run(20)
				push(int(seed%2) * 20)
				if rounds++; rounds == 20+int(seed)*37%300 {
					close(enough)
				}
				time.Sleep(20 * time.Microsecond)
			})
			transfer := source.copy(plan)
			<-enough
			stop()
			must.Succeed(t, transfer.Finish(t.Context()))

			// The workload has moved only the source's time.
			for _, n := range []*node{plain, grouped.node, grouped.replica} {
				n.engine.Tick(workload.Now)
			}
			grouped.paused.Store(true)
			source.requireMoved(receivers...)
			grouped.contents().RequireEqual(t, grouped.replica.contents())
			for i, r := range receivers {
				own[i].RequireEqual(t, within(r.contents(), r.arcs, false))
			}
			for _, r := range []*node{plain, grouped.node, grouped.replica} {
				if bound := source.engine.ReserveCAS(0); r.engine.ReserveCAS(0) < bound {
					t.Errorf("%s may pick a CAS value below the source's %d", r.name, bound)
				}
			}
		})
	}
}

func TestHotCollectionIsSentOnce(t *testing.T) {
	source, receiver := newNode(t, "source"), newNode(t, "a")
	recordtest.Fill(source.handle, "hot", engine.List, 40_000, 100)
	remove := engine.CollectionRequest{Key: []byte("hot"), Type: engine.List, Op: engine.OpRemove}
	stop := repeat(t, func() {
		source.handle.Collection(&remove, new(engine.CollectionResult))
		recordtest.Fill(source.handle, "hot", engine.List, 1, 100)
		time.Sleep(10 * time.Microsecond)
	})
	transfer := source.copy(planAll(receiver))
	stop()
	must.Succeed(t, transfer.Finish(t.Context()))
	source.requireMoved(receiver)
	if created := receiver.engine.Stats().TotalItems; created != 1 {
		t.Errorf("the receiver made the collection %d times", created)
	}
}

func TestLargestValueWrittenDuringTheCopyArrives(t *testing.T) {
	large := func(cfg *config.Config) {
		cfg.Limits = engine.DefaultLimits(256 << 20)
		cfg.Limits.MaxItemBytes = 66 << 20
	}
	source, receiver := newNode(t, "source", large), newNode(t, "a", large)
	moveWhileWriting := func() error {
		transfer := source.copy(planAll(receiver))
		source.set("large", strings.Repeat("v", 65<<20))
		return transfer.Finish(t.Context())
	}
	if moveWhileWriting() != nil { // The first attempt may find that it needs a larger log.
		receiver.awaitIdle()
		must.Succeed(t, moveWhileWriting())
	}
	if here, there := source.engine.Stats().Items, receiver.engine.Stats().Items; here != 1 || there != 1 {
		t.Errorf("the source has %d items and the receiver %d, want 1", here, there)
	}
}

func TestProgressCountsTheKeys(t *testing.T) {
	source, receiver := newNode(t, "source"), newNode(t, "a")
	source.fill("k", 1000, "v")
	transfer := source.copy(planFor(receiver))
	keys := uint64(len(within(source.contents(), receiver.arcs, true)))
	if got := source.Progress(); got != (Progress{Sending: true, Done: 1, KeysSent: keys}) {
		t.Errorf("the source has %+v after %d keys", got, keys)
	}
	if got := receiver.Progress(); got != (Progress{Receiving: true, Done: 1, KeysReceived: keys}) {
		t.Errorf("the receiver has %+v after %d keys", got, keys)
	}
	must.Succeed(t, transfer.Finish(t.Context()))
	if receiver.sessions.Load() != 0 || source.Progress() != (Progress{KeysSent: keys}) || receiver.Progress() != (Progress{KeysReceived: keys}) {
		t.Errorf("after Finish they have %+v and %+v", source.Progress(), receiver.Progress())
	}
}

func TestScanKeepsToItsRate(t *testing.T) {
	source, receiver := newNode(t, "source"), newNode(t, "a")
	source.fill("k", 1000, strings.Repeat("v", 1000))
	source.bytesPerSecond = 5 << 20
	began := time.Now()
	source.move(planAll(receiver))
	if took := time.Since(began); took < 150*time.Millisecond {
		t.Errorf("a fifth of a second's bytes took %v", took)
	}
}

func TestPingKeyStays(t *testing.T) {
	source, receiver := newNode(t, "source"), newNode(t, "a")
	source.set(pingKey, "the source's")
	receiver.set(pingKey, "own")
	want := receiver.contents()
	transfer := source.copy(planAll(receiver))
	source.set(pingKey, "again")
	source.engine.Flush()
	must.Succeed(t, transfer.Finish(t.Context()))
	must.Succeed(t, receiver.Drop(t.Context(), ring.Uniform(true)))
	want.RequireEqual(t, receiver.contents())
}

func TestShardKeyPlacesByTag(t *testing.T) {
	tagged := func(cfg *config.Config) { cfg.Cluster.ShardKey = true }
	source, receiver := newNode(t, "source", tagged), newNode(t, "a", tagged)
	plan, want := planFor(receiver), 0
	for i := range 20 {
		source.fill(fmt.Sprintf("{%d}", i), 10, "v")
		if receiver.arcs.At(ring.Position(fmt.Append(nil, i), false)) {
			want += 10
		}
	}
	source.move(plan)
	if got := len(receiver.contents()); got != want {
		t.Errorf("%d keys moved, want %d", got, want)
	}
}

func TestLifetimesFollowTheReceiversClock(t *testing.T) {
	source, receiver := newNode(t, "source"), newNode(t, "a")
	receiver.advance(1000)
	const now = recordtest.Epoch
	recordtest.Set(source.handle, "scanned", "v", now+50)
	recordtest.Set(source.handle, "sticky", "v", engine.Sticky)
	source.set("never", "v")
	source.set("touched", "v")
	transfer := source.copy(planAll(receiver))
	recordtest.Set(source.handle, "written", "v", now+60)
	source.handle.SetAttributes([]byte("touched"), &engine.Attributes{Expiry: now + 70}, engine.AttrExpiry)
	must.Succeed(t, transfer.Finish(t.Context()))
	for key, want := range map[string]engine.Time{"scanned": now + 1050, "written": now + 1060, "touched": now + 1070, "sticky": engine.Sticky, "never": engine.Never} {
		var attrs engine.Attributes
		if status := receiver.handle.Attributes([]byte(key), &attrs); status != engine.OK || attrs.Expiry != want {
			t.Errorf("%s: %v, expiry %d, want %d", key, status, attrs.Expiry, want)
		}
	}
}

func TestFullReceiverIsRightOrAbsent(t *testing.T) {
	for _, noEviction := range []bool{false, true} {
		t.Run(fmt.Sprint("no eviction ", noEviction), func(t *testing.T) {
			source := newNode(t, "source")
			receiver := newNode(t, "a", memory(4<<20), func(cfg *config.Config) { cfg.NoEviction = noEviction })
			receiver.fill("k", 1000, "old")
			source.fill("k", 12_000, strings.Repeat("1", 1000))
			recordtest.Fill(source.handle, "too large", engine.BTree, 6000, 1000)
			transfer := source.copy(planAll(receiver))
			source.fill("k", 12_000, strings.Repeat("2", 1500))
			recordtest.Fill(source.handle, "too large", engine.List, 0, 0)
			must.Succeed(t, transfer.Finish(t.Context()))
			got := receiver.contents()
			source.contents().RequireRightOrAbsent(t, got)
			if evicted := receiver.engine.Stats().EvictedWithin[0]; len(got) < 500 || (evicted == 0) != noEviction {
				t.Errorf("the receiver has %d keys, and evicted %d", len(got), evicted)
			}
		})
	}
}

func TestFlushesTakeOnlyTheArrivingKeys(t *testing.T) {
	for name, flush := range map[string]func(engine.Engine){
		"all":       engine.Engine.Flush,
		"a prefix":  func(e engine.Engine) { e.FlushPrefix([]byte("p")) },
		"no prefix": func(e engine.Engine) { e.FlushPrefix(nil) },
		"several":   func(e engine.Engine) { e.FlushPrefixes([][]byte{[]byte("p"), []byte("q"), []byte("none")}) },
	} {
		for times := 1; times <= 3; times++ {
			t.Run(fmt.Sprint(name, " ", times), func(t *testing.T) {
				if times != 2 {
					skipIfShort(t)
				}
				source, receiver := newNode(t, "source"), newNode(t, "a")
				plan := planFor(receiver)
				for _, prefix := range []string{"", "p:", "q:"} {
					source.fill(prefix, 5000, "before")
					receiver.fill(prefix, 5000, "own")
				}
				own := within(receiver.contents(), receiver.arcs, false)
				transfer := source.copy(plan)
				for i := range times {
					flush(source.engine)
					source.fill("p:", 100>>i, "after")
					source.fill("", 100>>i, "after")
				}
				must.Succeed(t, transfer.Finish(t.Context()))
				source.requireMoved(receiver)
				own.RequireEqual(t, within(receiver.contents(), receiver.arcs, false))
			})
		}
	}
}

func TestEndlessPrefixFlushesDoNotStarveTheCopy(t *testing.T) {
	source, receiver := newNode(t, "source"), newNode(t, "a")
	plan := planFor(receiver)
	for i := range 100_000 {
		source.set(fmt.Sprintf("%d:k", i), "v")
		receiver.set(fmt.Sprintf("%d:own", i), "v")
	}
	next := 0
	stop := repeat(t, func() {
		source.engine.FlushPrefix(fmt.Append(nil, next))
		next++
		time.Sleep(50 * time.Microsecond)
	})
	transfer := source.copy(plan)
	stop()
	must.Succeed(t, transfer.Finish(t.Context()))
	source.requireMoved(receiver)
}

func TestMoreKeysAfterAFlushThanAreRemembered(t *testing.T) {
	source, receiver := newNode(t, "source"), newNode(t, "a")
	source.fill("p:old", 1000, "v")
	transfer := source.copy(planAll(receiver))
	long := "p:" + strings.Repeat("k", 10_000)
	for round := range 2 {
		source.engine.FlushPrefix([]byte("p"))
		source.fill(fmt.Sprint(long, round), 2000, "v")
		wait.Until(t, "the keys have come", func() bool { return receiver.engine.Stats().TotalItems == int64(3000+2000*round) })
	}
	must.Succeed(t, transfer.Finish(t.Context()))
	source.requireMoved(receiver)
}

func TestReceiversOwnFlushLeavesNothingOld(t *testing.T) {
	for _, bytes := range []int{200, 100_000, 700_000, 1_500_000} {
		source, receiver := newNode(t, "source"), newNode(t, "a")
		recordtest.Fill(source.handle, "list", engine.List, 10_000, 100)
		source.set("large", strings.Repeat("v", 900_000))
		source.fill("k", 100, "v")
		receiver.after(bytes, func(net.Conn) { receiver.engine.Flush() })
		transfer := source.copy(planAll(receiver))
		recordtest.Fill(source.handle, "list", engine.List, 10, 100)
		must.Succeed(t, transfer.Finish(t.Context()))
		source.contents().RequireRightOrAbsent(t, receiver.contents())
	}
}

func TestDelayedFlushesReachTheReceiver(t *testing.T) {
	const now = recordtest.Epoch
	source, g := newNode(t, "source"), newGroup(t, "a")
	g.advance(100)
	g.replica.advance(100)
	g.cache.SetFlushSchedule(record.FlushSchedule{Prefixes: map[string]engine.Time{"earlier": now + 105, "later": now + 150}})
	source.fill("p:", 10, "v")
	transfer := source.copy(planAll(g.node))
	source.cache.SetFlushSchedule(record.FlushSchedule{All: now + 30, Prefixes: map[string]engine.Time{"p": now + 10, "earlier": now + 10, "later": now + 10}})
	must.Succeed(t, transfer.Finish(t.Context()))

	want := map[string]engine.Time{"p": now + 110, "earlier": now + 105, "later": now + 110}
	if got := g.cache.FlushSchedule(); got.All != now+130 || !maps.Equal(got.Prefixes, want) {
		t.Errorf("the receiver's schedule is %v", got)
	}
	if got := g.replica.cache.FlushSchedule(); got.All != now+130 || got.Prefixes["p"] != now+110 {
		t.Errorf("its replica's schedule is %v", got)
	}
	source.requireMoved(g.node)
	g.advance(10)
	recordtest.Contents{}.RequireEqual(t, g.contents())
}

func TestNoKeyEscapesAFlushThatFallsDue(t *testing.T) {
	for _, sourceRunsIt := range []bool{false, true} {
		for _, schedule := range []record.FlushSchedule{{All: recordtest.Epoch + 1}, {Prefixes: map[string]engine.Time{"p": recordtest.Epoch + 1}}} {
			source, receiver := newNode(t, "source"), newNode(t, "a")
			plan := planFor(receiver)
			source.fill("p:", 100, "v")
			receiver.fill("p:", 100, "own")
			own := within(receiver.contents(), receiver.arcs, false)
			source.cache.SetFlushSchedule(schedule)
			transfer := source.copy(plan)
			receiver.advance(1)
			if sourceRunsIt {
				source.advance(1)
			}
			must.Succeed(t, transfer.Finish(t.Context()))
			own.RequireEqual(t, receiver.contents())
			receiver.advance(1)
			own.RequireEqual(t, receiver.contents())
		}
	}
}

func TestDropTakesExactlyTheArcs(t *testing.T) {
	g := newGroup(t, "a")
	planFor(g.node)
	for range 40 { // In parts that the log can hold.
		g.fill(fmt.Sprint(g.cache.Log().Head(), strings.Repeat("k", 200)), 500, "v")
		must.Succeed(t, g.cache.LogFence(t.Context(), 1))
	}
	recordtest.Fill(g.handle, "a", engine.Set, 10, 10)
	recordtest.Fill(g.handle, "b", engine.Map, 10, 10)
	want := within(g.contents(), g.arcs, false)
	must.Succeed(t, g.Drop(t.Context(), g.arcs))
	g.paused.Store(true)
	want.RequireEqual(t, g.contents())
	want.RequireEqual(t, g.replica.contents())
}

func BenchmarkCopy(b *testing.B) {
	for _, size := range []int{100, 4000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			source := newNode(b, "source", memory(512<<20))
			source.fill("key:", 200<<20/(size+100), strings.Repeat("v", size))
			for b.Loop() {
				b.StopTimer()
				receiver := newNode(b, "a", memory(512<<20))
				b.StartTimer()
				source.move(planFor(receiver))
			}
			b.ReportMetric(float64(source.Progress().KeysSent)/b.Elapsed().Seconds(), "keys/s")
		})
	}
}
