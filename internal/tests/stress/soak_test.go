//go:build integration

package stress

import (
	"context"
	"flag"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

var duration = flag.Duration("soak", 0, "how long the soak lasts; without it there is none")

const (
	cacheMiB    = 64
	soakClients = 8
	nodeWorkers = 4
	// samples is how often the nodes are measured, and flushes how often the whole cache is emptied.
	samples, flushes = 200, 4
	// allowedGrowthBytes is how far the peak of resident memory may rise after the
	// first half, in which the cache, the backlog and the heap reach their sizes.
	allowedGrowthBytes = 8 << 20
)

func TestSoak(t *testing.T) {
	if *duration == 0 {
		t.Skip("make soak runs this")
	}
	zookeeper := zktest.Start(t).Addr
	master := startNode(t, "master", zookeeper)
	replica := startNode(t, "replica", zookeeper)
	wait.Until(t, master.name+" has a replica", func() bool { return master.stat("repl_replicas") == 1 && master.stat("repl_writable") == 1 })
	wait.Until(t, replica.name+" has a copy", func() bool { return replica.stat("repl_full_copies") == 1 })
	idle := map[*node]usage{master: master.usage(), replica: replica.usage()}

	total := runClients(t, master, replica)
	t.Logf("%v with seed %d: %+v", *duration, *seed, total)
	if total.Hits == 0 || total.Vanished == 0 || total.SharedHits == 0 || total.ReplicaHits == 0 || total.Listed == 0 || total.HangUps == 0 {
		t.Error("the run was too short to try everything")
	}
	if master.stat("evictions") == 0 {
		t.Error("the cache was never full")
	}
	for _, n := range []*node{replica, master} {
		t.Logf("%s: %d items, %d evictions, %d connections, %d full copies",
			n.name, n.stat("curr_items"), n.stat("evictions"), n.stat("total_connections"), n.stat("repl_full_copies"))
		peaks := n.peaks()
		for quarter, u := range peaks {
			t.Logf("%s: quarter %d peaks at %.1f MiB resident and %d descriptors", n.name, quarter+1, float64(u.residentBytes)/(1<<20), u.descriptors)
		}
		if grown := max(peaks[2].residentBytes, peaks[3].residentBytes) - max(peaks[0].residentBytes, peaks[1].residentBytes); grown > allowedGrowthBytes {
			t.Errorf("the %s grew by %d KiB in the second half", n.name, grown>>10)
		}
		// A replica forwards the reads that it cannot be sure of, and each worker keeps its link to the master.
		links := min(replica.stat("forwarded"), nodeWorkers)
		t.Logf("%s: %d descriptors at the start, and up to %d links since", n.name, idle[n].descriptors, links)
		wait.Until(t, n.name+" has closed all others", func() bool { return n.usage().descriptors <= idle[n].descriptors+links })
	}
	replica.stop()
	master.stop()
}

// runClients loads the nodes for the whole duration, while it measures and flushes them.
func runClients(t *testing.T, master, replica *node) (total tally) {
	running, stop := context.WithCancel(t.Context())
	defer stop()
	group, running := errgroup.WithContext(running)
	var clients []*client
	for id := range soakClients {
		c := newClient(id, master.addr, replica.addr)
		clients = append(clients, c)
		group.Go(func() error { return c.run(running) })
	}
	ticker := time.NewTicker(*duration / samples)
	defer ticker.Stop()
	for sample := 0; sample < samples && running.Err() == nil; sample++ {
		<-ticker.C
		for _, n := range []*node{master, replica} {
			n.samples = append(n.samples, n.usage())
		}
		if period := samples / flushes; sample%period == period/2 {
			if reply, err := master.ask("flush_all\r\n"); reply != "OK\r\n" {
				t.Errorf("flush_all: %q, %v", reply, err)
			}
		}
	}
	stop()
	must.Succeed(t, group.Wait())
	for _, c := range clients {
		total.add(c.tally)
	}
	return total
}

// tally counts what was checked.
type tally struct {
	// Replies agreed with the model, Hits of them about a key that was present.
	Replies, Hits, Bytes int
	// Vanished keys were found to be evicted, expired or flushed.
	Vanished                                 int
	SharedHits, ReplicaHits, Listed, HangUps int
}

func (t *tally) add(other tally) {
	*t = tally{
		t.Replies + other.Replies, t.Hits + other.Hits, t.Bytes + other.Bytes, t.Vanished + other.Vanished,
		t.SharedHits + other.SharedHits, t.ReplicaHits + other.ReplicaHits, t.Listed + other.Listed, t.HangUps + other.HangUps,
	}
}
