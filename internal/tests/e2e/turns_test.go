package e2e

import (
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/slab"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

const manyShards = 1024

// lockCount is how many locks were taken: in all, in this round of the worker, and in its worst.
type lockCount struct{ total, round, worst int }

// countedEngine counts the locks that an engine of manyShards would take. It serves one worker.
type countedEngine struct {
	engine.Engine
	// mu orders the worker against the checks at the end of a test, which call Stats.
	mu sync.Mutex
	lockCount
}

func (e *countedEngine) lock(n int) engine.Engine {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.total, e.round = e.total+n, e.round+n
	e.worst = max(e.worst, e.round)
	return e.Engine
}

func (e *countedEngine) Parts() int                { return manyShards }
func (e *countedEngine) Stats() engine.Stats       { return e.lock(manyShards).Stats() }
func (e *countedEngine) Flush()                    { e.lock(manyShards).Flush() }
func (e *countedEngine) FlushPrefix(p []byte) bool { return e.lock(manyShards).FlushPrefix(p) }
func (e *countedEngine) NewHandle() engine.Handle  { return countedHandle{e.Engine.NewHandle(), e} }
func (e *countedEngine) SetLimits(l engine.Limits) error {
	return e.lock(manyShards).SetLimits(l)
}

func (e *countedEngine) Prefix(p []byte) (engine.PrefixStats, bool) {
	return e.lock(manyShards).Prefix(p)
}

func (e *countedEngine) ScanPrefixes(cursor uint64, count int, visit func([]byte, engine.PrefixStats)) uint64 {
	return e.lock(manyShards).ScanPrefixes(cursor, count, visit)
}

type countedHandle struct {
	engine.Handle
	counted *countedEngine
}

// Scan counts a lock for each item, as in a cache whose shards are nearly empty.
func (h countedHandle) Scan(cursor uint64, count int, visit func(*engine.Item)) (uint64, int) {
	h.counted.lock(count)
	return h.Handle.Scan(cursor, count, visit)
}

// Maintain always has more to do, so it is called at the end of every round.
func (h countedHandle) Maintain(int, int) bool {
	h.counted.mu.Lock()
	h.counted.round = 0
	h.counted.mu.Unlock()
	runtime.Gosched() // The worker never sleeps now.
	return true
}

// startCounted returns a server with 40 prefixes, and a way to count the locks of some work.
func startCounted(t *testing.T) (*servertest.Server, func(work func()) lockCount) {
	e := new(countedEngine)
	s := servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		cfg.Workers, cfg.TrackSizes, cfg.Dialect = 1, true, config.Arcus
		opts.NewEngine = func(settings engine.Config) (_ engine.Engine, err error) {
			e.Engine, err = slab.New(settings)
			return e, err
		}
	})
	s.Advance(time.Second) // The upkeep begins.
	storeKeys(s.Dial(), "p%d:k", 40, 1)
	storeKeys(s.Dial(), "p0:%d", 2000, 1)
	return s, func(work func()) (count lockCount) {
		s.OnEachWorker(func() { e.lockCount = lockCount{} })
		work()
		s.OnEachWorker(func() { count = e.lockCount })
		return count
	}
}

func TestATurnVisitsEveryShardAtMostOnce(t *testing.T) {
	const repeats, turnSteps = 3, 256
	for command, mostVisits := range map[string]int{
		"stats": 1, "stats slabs": 1, "stats items": 3, "stats sizes": 3, "stats reset": 1, "stats cachedump 1 9": 3,
		"stats settings": 0, "stats conns": 0, "stats workers": 0, "stats hotkeys": 0, "stats detail dump": 0,
		"stats prefixes": 10, "stats prefixlist item": 10, "stats prefixlist item p1 p2 p3 p4": 4,
		"scan prefix 0 count 99": 5, "scan key 0 count 2000": 2, "lru_crawler metadump all": 3,
		"flush_all": 1, "flush_prefix p1": 1, "flush_prefix p1 9": 1, "cache_memlimit 32": 1,
	} {
		t.Run(command, func(t *testing.T) {
			s, count := startCounted(t)
			got := count(func() { perform(s.Dial(), strings.Repeat(command+"|", repeats)+"version") })
			if got.worst > manyShards+turnSteps || got.total > repeats*mostVisits*manyShards {
				t.Errorf("%d commands took %d locks, %d of them in one turn", repeats, got.total, got.worst)
			}
		})
	}
}

// A new client waits for one round of its worker.
func TestARoundIsBoundedHoweverManyListingsRun(t *testing.T) {
	if testing.Short() {
		t.Skip("a long test of one worker")
	}
	for _, command := range []string{"scan prefix 0 count 99", "scan key 0 count 2000", "lru_crawler metadump 63", "stats prefixes", "stats sizes"} {
		s, count := startCounted(t)
		var crowd []*texttest.Conn
		for range 100 {
			crowd = append(crowd, s.Dial())
			crowd[len(crowd)-1].Expect("mn", "MN")
		}
		got := count(func() {
			s.OnEachWorker(func() { // So they all arrive in one round.
				for _, c := range crowd {
					c.Send(command + "\r\n")
				}
			})
			for _, c := range crowd {
				perform(c, "version")
			}
		})
		if got.worst > 10*manyShards || got.total < len(crowd)*manyShards {
			t.Errorf("%s: %d locks, %d of them in one round", command, got.total, got.worst)
		}
	}
}

func TestWorkThatTakesNoLockEndsTurnsToo(t *testing.T) {
	s, c := startWith(t, asArcus)
	storeKeys(c, strings.Repeat("a", 3900)+"%d", 400, 1)
	perform(c, "mop insert m f 1 create 0 0 0|v")
	for range 200 {
		s.Dial().Expect("mn", "MN")
	}
	fields := "mop get m 7999 4000|" + strings.Repeat("x ", 3999) + "x|"
	for commands, least := range map[string]uint64{
		"scan key 0 count 400 match *a*a*a*b|": 15, strings.Repeat(fields, 10): 10, strings.Repeat("stats conns|", 5): 5,
	} {
		before := s.Counter(stats.ConnYields)
		perform(c, commands+"version")
		if yields := s.Counter(stats.ConnYields) - before; yields < least {
			t.Errorf("%.30s yielded %d times, want at least %d", commands, yields, least)
		}
	}
}
