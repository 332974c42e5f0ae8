package replication_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/cluster/replication"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

func withEngine(name string) option { return func(cfg *config.Config) { cfg.Engine = name } }

func withMemory(bytes int64) option {
	return func(cfg *config.Config) { cfg.Limits = engine.DefaultLimits(bytes) }
}

func workloadOn(m member, seed uint64, keys int) *recordtest.Workload {
	w := recordtest.NewWorkload(m.Engine, seed)
	w.Still, w.Keys, w.Now = true, keys, m.Hub.Now()
	return w
}

func set(key, value string) string { return fmt.Sprintf("set %s 0 0 %d\r\n%s", key, len(value), value) }

func TestAnyRequestsDuringCopiesAndBrokenLinksLeaveReplicasEqual(t *testing.T) {
	roomy := func(cfg *config.Config) { cfg.Cluster.BacklogBytes = 256 << 20 }
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			store, keys := new(replication.MemoryStore), []int{12, 300}[seed%2]
			master := newMember(t, withEngine(engines.Names()[seed%4/3]), roomy).join(store)
			replicas := []member{newMember(t), newMember(t, withEngine("simple"))}
			workloadOn(master, seed, keys).Run(3000)
			recordtest.Fill(master.Engine.NewHandle(), "long", engine.List, 3000, 100)
			recordtest.Set(replicas[0].Engine.NewHandle(), "left over", "v", engine.Never)

			var writers sync.WaitGroup
			for writer := range uint64(2) {
				writers.Go(func() {
					w, h := workloadOn(master, 100*seed+writer, keys), master.Engine.NewHandle()
					for round := range 100 {
						w.Run(50)
						h.Collection(&engine.CollectionRequest{Key: []byte("long"), Type: engine.List, Op: engine.OpRemove}, new(engine.CollectionResult))
						if replica := replicas[writer].Group; round%10 == 0 && replica.Status().Role == replication.RoleReplica {
							replica.BreakLink()
						}
						time.Sleep(time.Millisecond) // This spreads the writes over the copies.
					}
				})
			}
			for _, replica := range replicas {
				replica.join(store)
			}
			writers.Wait()
			master.settle(replicas...)
			for _, replica := range replicas {
				master.contents().RequireEqual(t, replica.contents())
				replica.requireCopies(1)
			}
		})
	}
}

func TestAnAppendTravelsAsAnAppend(t *testing.T) {
	for _, name := range engines.Names() {
		master, replica, _ := newPair(t, withEngine(name))
		master.expect(set("k", strings.Repeat("v", 900_000)), "STORED")
		before := master.Cache.Log().Head()
		for i := range 50 {
			master.expect(fmt.Sprintf("%s k 0 0 2\r\n%02d", [...]string{"append", "prepend"}[i%2], i), "STORED")
		}
		if logged := master.Cache.Log().Head() - before; logged > 5000 {
			t.Errorf("%s: 50 appends took %d bytes of the log", name, logged)
		}
		master.settle(replica)
		master.contents().RequireEqual(t, replica.contents())
	}
}

func TestOnlyTheMasterEvictsAndItsSuccessorKeepsWhatIsInUse(t *testing.T) {
	const hot = 200
	master, replica, _ := newPair(t, withMemory(16<<20))
	c, getHot := master.Dial(), "get"
	for i := range hot {
		c.Expect(set(fmt.Sprint("hot", i), "h"), "STORED")
		getHot += fmt.Sprint(" hot", i)
	}
	churn := func(m member, from, rounds int, between func()) {
		for round := from; round < from+rounds; round++ {
			var sets strings.Builder
			for i := range 500 {
				size := 50 + (round*500+i)*7919%2000
				fmt.Fprintf(&sets, "set c%d-%d 0 0 %d noreply\r\n%s\r\n", round, i, size, strings.Repeat("v", size))
			}
			m.expect(sets.String()+"mn", "MN")
			between()
		}
	}
	churn(master, 0, 80, func() { c.Lines(getHot) })
	master.settle(replica)
	master.contents().RequireEqual(t, replica.contents())
	if items := len(master.contents()); items > 20_000 {
		t.Fatalf("the master holds %d items, so it has hardly evicted", items)
	}
	master.handOver(replica)
	churn(replica, 80, 4, func() {})
	if kept := len(replica.Dial().Lines(getHot)) / 2; kept != hot {
		t.Errorf("the successor has kept %d of %d items that were in use", kept, hot)
	}
	master.requireCopies(1)
}

func TestAReplicaHoldsAllThatAFullMasterDoes(t *testing.T) {
	seeds := uint64(4)
	if testing.Short() {
		seeds = 2
	}
	for name, fill := range map[string]func(store engine.Engine, seed uint64){
		"-M": func(store engine.Engine, seed uint64) { recordtest.FillUp(store, seed, engine.Never) },
		"-g": func(store engine.Engine, seed uint64) { recordtest.FillUp(store, seed, engine.Sticky) },
		// A master has such a collection after loading a snapshot.
		"a collection beyond the limits": func(store engine.Engine, seed uint64) {
			flags := store.Limits()
			_ = store.SetLimits(engine.DefaultLimits(32 << 20))
			recordtest.Fill(store.NewHandle(), "large", engine.Type(1+seed%4), 1500, 2000)
			_ = store.SetLimits(flags)
		},
	} {
		for seed := range seeds {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				flags := func(cfg *config.Config) {
					cfg.Limits.MemoryBytes, cfg.Limits.StickyBytes, cfg.NoEviction = 6<<20, 2<<20, name == "-M"
					if len(name) > 2 {
						cfg.Limits.MaxElementBytes, cfg.Limits.MaxElements = 1000, [engine.Types]int{0, 100, 100, 100, 100}
					}
				}
				store := new(replication.MemoryStore)
				master, replica := newMember(t, flags).join(store), newMember(t, flags)
				if fromTheLog := len(name) == 2 && seed%2 == 0; fromTheLog {
					replica.join(store)
					fill(master.Engine, seed)
				} else {
					fill(master.Engine, seed)
					replica.join(store)
				}
				master.settle(replica)
				if len(master.contents()) == 0 {
					t.Fatal("the master holds nothing")
				}
				master.contents().RequireEqual(t, replica.contents())
				if got, want := replica.Cache.Limits(), master.Cache.Limits(); got != want {
					t.Errorf("the replica states the limits %+v, want %+v", got, want)
				}
			})
		}
	}
}

func TestWhatASuccessorLacksLeavesTheOtherMembers(t *testing.T) {
	store := new(replication.MemoryStore)
	master := newMember(t).join(store)
	smaller := newMember(t, func(cfg *config.Config) { cfg.Limits.MaxItemBytes = 1024 }).join(store)
	master.expect(set("large", strings.Repeat("v", 2000)), "STORED")
	master.handOver(smaller)
	smaller.expect("delete large", "NOT_FOUND")
	master.awaitLease()
	master.expect("mg large", "EN")
	master.requireCopies(1)
}

func TestAReplicaThatTheLogHasLeftBehindCopiesAgain(t *testing.T) {
	master, replica, _ := newPair(t, func(cfg *config.Config) { cfg.Cluster.BacklogBytes = 1 << 20 })
	thaw := replica.Group.Freeze()
	defer thaw()
	for i := range 300 {
		master.expect(set(strconv.Itoa(i), strings.Repeat("v", 100_000)), "STORED")
	}
	thaw()
	master.settle(replica)
	master.contents().RequireEqual(t, replica.contents())
	replica.requireCopies(2)
}

func TestWritersThatAwaitNoReplyCannotOutrunTheReplica(t *testing.T) {
	master, replica, _ := newPair(t, func(cfg *config.Config) { cfg.Cluster.BacklogBytes = 1 << 20 })
	one := "set k 0 0 50000 noreply\r\n" + strings.Repeat("v", 50_000) + "\r\n"
	master.expect(strings.Repeat(one, 1000)+"mn", "MN")
	replica.requireCopies(1)
}

func TestLifetimesFollowTheMastersClock(t *testing.T) {
	for _, skew := range []time.Duration{time.Hour, -time.Hour} {
		store := new(replication.MemoryStore)
		master, replica := newMember(t), newMember(t)
		master.Advance(2 * time.Hour)
		replica.Advance(2*time.Hour + skew)
		master.join(store).expect("set copied 0 100 1\r\nv", "STORED")
		replica.join(store)
		master.expect("set logged 0 5 1\r\nv", "STORED")
		master.expect("lop create list 0 100 0", "CREATED")

		// The item's time has come on the replica's clock, while its touch is on the way.
		replica.Advance(5 * time.Second)
		master.expect("touch logged 105", "TOUCHED")
		master.Advance(5 * time.Second)
		master.expect("flush_prefix <null> 200", "OK")
		master.handOver(replica)
		for request, want := range map[string]string{"mg copied t": "HD t95", "getattr list expiretime": "ATTR expiretime=95"} {
			replica.expect(request, want)
		}
		if got := replica.ask("mg logged t"); got != "HD t100" && got != "HD t105" { // It depends on when the skew was last measured.
			t.Errorf("the touched item gives %q", got)
		}
		replica.expect(set("flushed", "v"), "STORED")
		replica.Advance(190 * time.Second)
		replica.expect("mg flushed", "HD")
		replica.Advance(20 * time.Second)
		replica.expect("mg flushed", "EN")
	}
}

func TestADelayedFlushRunsOnceAndOnlyOnTheMaster(t *testing.T) {
	master, replica, _ := newPair(t)
	master.expect(set("k", "v"), "STORED")
	master.expect("flush_all 5", "OK")
	master.Advance(5 * time.Second)
	master.expect(set("later", "v"), "STORED")
	replica.Advance(5 * time.Second)
	master.handOver(replica)
	replica.expect("mg k", "EN")
	replica.expect("mg later", "HD")
}

func TestCASValuesRiseByLittleFromTermToTerm(t *testing.T) {
	master, replica, _ := newPair(t)
	var last uint64
	for range 3 {
		cas, err := strconv.ParseUint(strings.TrimPrefix(master.ask("ms k 1 c\r\nv"), "HD c"), 10, 64)
		if err != nil || cas <= last || cas-last > 1<<29 {
			t.Fatalf("the CAS value %d follows %d: %v", cas, last, err)
		}
		last = cas
		master.handOver(replica)
		master, replica = replica, master
	}
}

func TestRequestsToReplicateAreChecked(t *testing.T) {
	master, replica, _ := newPair(t)
	master.expect("replicate 1 2 3 4 5 6 7", "SERVER_ERROR this server replicates in version 2 only")
	c := master.Dial()
	c.Expect("replicate 2", "OK")
	c.Send("no frame at all\r\n")
	c.ReceiveEnd()
	master.expect(set("k", "v"), "STORED")
	wait.Until(t, "the replica has the item", func() bool { return replica.ask("mg k") == "HD" })
}

func TestAReplicaKeepsALargeValueUntilTheNextIsWhole(t *testing.T) {
	m := stocked(t)
	m.Cache.SetGate(movedGate())
	mirror := m.Cache.NewMirror()
	defer mirror.Close()
	for _, key := range []string{"k", "l"} {
		records := record.AppendChange(nil, &engine.Change{Kind: engine.Stored, Key: []byte(key), Item: engine.Item{CAS: 99}, Value: [][]byte{make([]byte, 100_000)}})
		must.Succeed(t, mirror.Apply(records[:record.Size(records)]))
		if key == "k" {
			m.expect("mg k s", "HD s1")
		}
		must.Succeed(t, mirror.Apply(records[record.Size(records):]))
		m.expect("mg "+key+" s", "HD s100000")
	}
}

func TestAReplicaFreesFlushedItemsBeforeItWouldEvict(t *testing.T) {
	m := newMember(t, func(cfg *config.Config) { cfg.Workers = 8 })
	mirror := m.Cache.NewMirror()
	defer mirror.Close()
	for _, size := range []int{1_000_000, 3000, 300_000, 500, 1_000_000} {
		records := record.AppendChange(nil, &engine.Change{Kind: engine.Flushed})
		value, items := [][]byte{make([]byte, size)}, (58<<20)/(size+size/16+64)
		for i := range items {
			records = record.AppendChange(records, &engine.Change{Kind: engine.Stored, Key: fmt.Append(nil, size, "-", i), Item: engine.Item{CAS: 1}, Value: value})
			if len(records) > 64<<10 || i == items-1 {
				must.Succeed(t, mirror.Apply(records))
				records = records[:0]
			}
		}
		if held := m.Cache.Stats().Items; int(held) != items {
			t.Errorf("the replica holds %d of %d items of %d bytes", held, items, size)
		}
	}
}

func TestAFenceReachesReplicasByTheLogAndByAFullCopy(t *testing.T) {
	for _, async := range []bool{false, true} {
		option := func(cfg *config.Config) { cfg.Cluster.Async = async }
		master, replica, store := newPair(t, option)
		wait.Until(t, "the replica is in sync", func() bool { return master.Group.Status().Replicas == 1 })
		var logged, copied atomic.Uint64
		replica.Cache.OnFence(func(revision uint64) {
			replica.OnEachWorker(func() {})
			logged.Store(revision)
		})
		if err := master.Cache.LogFence(t.Context(), 42); err != nil || logged.Load() != 42 {
			t.Fatalf("async %v: %v, and the replica has heard of %d", async, err, logged.Load())
		}
		replica.awaitLease()
		master.handOver(replica)
		late := newMember(t, option)
		late.Cache.OnFence(copied.Store)
		late.join(store)
		if copied.Load() != 42 {
			t.Errorf("async %v: the successor's copy has the fence %d", async, copied.Load())
		}
	}
}
