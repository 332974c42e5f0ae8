package replication

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

func withEngine(name string) func(*config.Config) {
	return func(cfg *config.Config) { cfg.Engine = name }
}

func workloadOn(n *testNode, seed uint64, keys int) *recordtest.Workload {
	w := recordtest.NewWorkload(n.Engine, seed)
	w.Still, w.Keys = true, keys
	return w
}

func TestAnyRequestsDuringTheCopyLeaveReplicasEqual(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			master := startNode(t, withEngine(engines.Names()[seed%4/3]))
			replicas := []*testNode{startNode(t), startNode(t, withEngine("simple"))}
			source, keys := master.lead(1, lineage{}, nil), []int{12, 300}[seed%2]
			workloadOn(master, seed, keys).Run(3000)
			recordtest.Fill(master.handle(), "long", engine.List, 3000, 100)
			recordtest.Set(replicas[0].handle(), "left over", "v", engine.Never)

			var writers sync.WaitGroup
			for writer := range uint64(2) {
				writers.Go(func() {
					w, h := workloadOn(master, 100*seed+writer, keys), master.handle()
					for round := 0; round < 20 || round < 400 && len(source.inSync()) < len(replicas); round++ {
						w.Run(50)
						h.Collection(&engine.CollectionRequest{Key: []byte("long"), Type: engine.List, Op: engine.OpRemove}, new(engine.CollectionResult))
					}
				})
			}
			for i, replica := range replicas {
				replica.follow(master, uint64(i+1))
			}
			writers.Wait()
			master.settle(len(replicas))
			want := master.contents()
			for _, replica := range replicas {
				want.RequireEqual(t, replica.contents())
			}
		})
	}
}

func TestWhatTheMasterEvictsLeavesTheReplica(t *testing.T) {
	master, replica := startNode(t, func(cfg *config.Config) { cfg.Limits = engine.DefaultLimits(8 << 20) }), startNode(t)
	master.lead(1, lineage{}, nil)
	replica.follow(master, 1)
	master.settle(1)
	const items = 2000
	for i, h := 0, master.handle(); i < items; i++ {
		recordtest.Set(h, strconv.Itoa(i), strings.Repeat("v", 8000), engine.Never)
	}
	master.settle(1)
	if len(master.contents()) == items {
		t.Fatal("nothing was evicted")
	}
	master.contents().RequireEqual(t, replica.contents())
}

func smallBacklog(cfg *config.Config) { cfg.Cluster.BacklogBytes = 1 << 20 }

func TestAChangeTooLargeForTheBacklogIsARemoval(t *testing.T) {
	master, replica := startNode(t, smallBacklog), startNode(t)
	source := master.lead(1, lineage{}, nil)
	recordtest.Set(master.handle(), "k", "small", engine.Never)
	replica.follow(master, 1)
	master.settle(1)
	recordtest.Set(master.handle(), "k", strings.Repeat("v", 300_000), engine.Never)
	master.settle(1)
	if len(replica.contents()) != 0 || source.ask() {
		t.Errorf("the replica has %v, or the master takes it for complete", replica.contents())
	}
}

func TestAReplicaThatFallsBehindIsCutOffAndCopiesAgain(t *testing.T) {
	master, replica := startNode(t, smallBacklog), startNode(t)
	source := master.lead(1, lineage{}, nil)
	replica.follow(master, 1)
	master.settle(1)
	replica.mirror.mu.Lock() // It can apply nothing more.
	for i, h := 0, master.handle(); len(source.inSync()) > 0; i++ {
		recordtest.Set(h, strconv.Itoa(i%20), fmt.Sprintf("%100000d", i), engine.Never)
		source.setMembers(map[uint64]string{1: "one"})
	}
	source.mu.Lock()
	if source.feed != nil {
		t.Error("the backlog has outlived its last reader")
	}
	source.mu.Unlock()
	replica.mirror.mu.Unlock()
	master.settle(1)
	master.contents().RequireEqual(t, replica.contents())
	if copies := replica.Status().Copies; copies != 2 {
		t.Errorf("the replica has made %d copies", copies)
	}
}

func TestASilentReplicaIsDroppedAndPinsNothing(t *testing.T) {
	master := startNode(t)
	source := master.lead(1, lineage{}, nil)
	recordtest.Fill(master.handle(), "long", engine.List, 3000, 10_000)
	silent := master.Dial()
	silent.Send(request{term: 1, member: 1, nextCopy: 1}.line() + "\r\n")
	silent.Expect(replyCopy + "\r\n")
	pins := func() int64 { return master.Engine.Stats().Pins }
	wait.Until(t, "the list is on its way", func() bool { return pins() > 0 })
	for range silentTicks + 1 {
		source.tick()
	}
	if left := source.standings(); len(left) > 0 {
		t.Fatalf("the master still has %v", left)
	}
	wait.Until(t, "nothing is pinned", func() bool { return pins() == 0 })
}

func TestOnlyAnExactHeirGoesOnWithoutACopy(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil  func(successor *testNode)
		copies uint64
	}{
		"whole": {func(*testNode) {}, 1},
		"refused": {func(n *testNode) {
			_ = n.Cache.ChangeLimits(func(l *engine.Limits) error { l.MaxItemBytes = 1024; return nil })
		}, 2},
		"expired early": {func(n *testNode) { n.advance(20) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			first, second, third := startNode(t), startNode(t), startNode(t)
			first.lead(1, lineage{}, nil)
			followers := []*follower{second.follow(first, 1), third.follow(first, 2)}
			first.settle(2)
			tc.spoil(second)
			first.Script("> set k 0 10 2000\n> " + strings.Repeat("v", 2000) + "\n< STORED\n> touch k 100\n< TOUCHED\n")
			first.settle(2)
			for _, f := range followers {
				f.stop()
			}
			second.lead(2, second.mirror.lineage(false), map[uint64]uint64{2: 1})
			recordtest.Set(second.handle(), "later", "v", engine.Never)
			third.follow(second, 2)
			wait.Until(t, "the heir has come", func() bool { held, _ := third.mirror.holding(); return held.Term == 2 })
			second.settle(1)
			second.contents().RequireEqual(t, third.contents())
			if got := third.Status().Copies; got != tc.copies {
				t.Errorf("the heir has made %d copies, want %d", got, tc.copies)
			}
		})
	}
}

func TestADelayedFlushRunsOnceAndOnlyOnAMaster(t *testing.T) {
	master, replica := startNode(t), startNode(t)
	master.lead(1, lineage{}, nil)
	master.Script("> set a:k 0 0 1\n> v\n< STORED\n> set b:k 0 0 1\n> v\n< STORED\n> flush_prefix a 10\n< OK\n> flush_prefix b 20\n< OK\n")
	f := replica.follow(master, 1)
	master.settle(1)
	master.advance(10)
	master.Script("> set a:k 0 0 1\n> w\n< STORED\n")
	master.settle(1)
	f.stop()
	replica.advance(30)
	replica.Script("> mg a:k\n< HD\n> mg b:k\n< HD\n")
	replica.lead(2, lineage{}, nil)
	replica.Script("> mg a:k\n< HD\n> mg b:k\n< EN\n")
}

func TestARoundThatWaitsForAWriterKeepsItsRecords(t *testing.T) {
	master, replica := startNode(t), startNode(t)
	source := master.lead(1, lineage{}, nil)
	recordtest.Set(master.handle(), "a:k", "v", engine.Never)
	replica.follow(master, 1)
	master.settle(1)

	change := engine.Change{Kind: engine.Removed, Key: []byte("k")}
	size := record.ChangeSize(&change)
	space, position := source.feed.reserve(size)
	master.Script("> flush_prefix a 10\n< OK\n")
	for range 3 { // The first wake begins a round with the schedule, which the others must not replace.
		source.ask()
		master.Cache.OnWorkers(func(*cache.Handle) {})
		master.Cache.OnWorkers(func(*cache.Handle) {})
	}
	record.AppendChange(space, &change)
	source.feed.commit(position, size)
	master.settle(1)
	if schedule := replica.Cache.FlushSchedule(); len(schedule.Prefixes) != 1 {
		t.Errorf("the replica's delayed flushes are %+v", schedule)
	}
}

func TestRequestsToReplicateAreChecked(t *testing.T) {
	master := startNode(t)
	c := master.Dial()
	if reply := c.Ask("replicate 1 1 1 1 0 0 0"); reply != "SERVER_ERROR "+errNotMaster.Error() {
		t.Errorf("before its term the master answered %q", reply)
	}
	source := master.lead(1, lineage{}, nil)
	for line, want := range map[string]string{
		"1 2 1 1 0 0 0": errNotMaster.Error(),
		"1 1 3 1 0 0 0": errStranger.Error(),
		"1 1 1 0 0 0 0": errBadRequest.Error(),
		"1 1 1 1 0 0":   errBadRequest.Error(),
		"1 1 1 1 0 0 x": errBadRequest.Error(),
		"2 anything":    "this master replicates in version 1, not 2",
	} {
		if reply := c.Ask("replicate " + line); reply != "SERVER_ERROR "+want {
			t.Errorf("%s: got %q", line, reply)
		}
	}
	c.Send(request{term: 1, member: 1, nextCopy: 1}.line() + "\r\n")
	c.Expect(replyCopy + "\r\n")
	c.Send(string(mark{position: 1 << 40, echo: 1}.ack()))
	wait.Until(t, "a false ack has ended the link", func() bool { return len(source.standings()) == 0 })

	source.lease = new(cache.Lease)
	master.source.Store(source)
	if reply := master.Dial().Ask("replicate 1 1 1 1 0 0 0"); reply != "SERVER_ERROR "+errNotMaster.Error() {
		t.Errorf("without a lease the master answered %q", reply)
	}
}

func BenchmarkFeed(b *testing.B) {
	f, err := newFeed(64 << 20)
	if err != nil {
		b.Fatal(err)
	}
	defer f.free()
	change := &engine.Change{Kind: engine.Stored, Key: make([]byte, 20), Value: [][]byte{make([]byte, 100)}}
	b.ReportAllocs()
	for b.Loop() {
		f.Changed(change)
	}
}
