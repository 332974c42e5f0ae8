package study

import (
	"context"
	"fmt"
	"time"

	"github.com/quiver-cache/quiver/bench/internal/load"
	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// refillConnections keep the server busy while the generator writes the next batch.
const refillConnections = 4

// A join is how many keys moved, and how long that took.
type join struct {
	keys int
	// whole counts from the start of the new node, and moving from its first key. Both end when it serves them all.
	whole, moving time.Duration
	// refill is what pipelined sets of the same items took.
	refill time.Duration
}

// measureJoins times the hand-over to a second node and to a third, against refilling the same items.
func (lab *Lab) measureJoins(ctx context.Context) ([]*report.Table, error) {
	const moving, refill = "hand-over", "refill"
	speed := &report.Table{
		Name: "cluster-join", Title: "Keys that move in a join", Unit: "keys per second", RowName: "the new node",
		Servers: []string{moving, refill}, Better: report.Higher, Chart: report.Chart{Bars: true},
	}
	times := &report.Table{Name: "cluster-join-time", Title: "The length of a join", Unit: "seconds", RowName: "the new node"}
	for round := range lab.Cluster.Joins {
		for before, row := range []string{"the second", "the third"} {
			lab.stepf("%s node joins, round %d of %d", row, round+1, lab.Cluster.Joins)
			j, err := lab.join(ctx, before+2)
			if err != nil {
				return nil, err
			}
			speed.Add(row, 0, moving, float64(j.keys)/j.moving.Seconds())
			speed.Add(row, 0, refill, float64(j.keys)/j.refill.Seconds())
			times.Add(row, 0, "from its start", j.whole.Seconds())
			times.Add(row, 0, "from its first key", j.moving.Seconds())
			times.Add(row, 0, refill, j.refill.Seconds())
		}
	}
	speed.Notef("The cluster had %d keys with %v-byte values, and no other load.", lab.Cluster.JoinKeys, lab.Mix.Sizes)
	speed.Notef("A hand-over counts from the new node's first key until it serves them all. "+
		"The refill is noreply sets of the same items on %d connections, to a fresh server without a cluster.", refillConnections)
	lab.notePlacement(speed)
	speed.Notef("The nodes that gave keys ran on the generator's CPU.")
	return []*report.Table{speed, times}, nil
}

// join fills a cluster that lacks its last node, and then starts that.
func (lab *Lab) join(ctx context.Context, size int) (j join, err error) {
	settings := server.Settings{MiB: workload.Spec{Keys: lab.Cluster.JoinKeys, Sizes: lab.Mix.Sizes}.MiB()}
	c, err := lab.newCluster(size, settings)
	if err != nil {
		return j, err
	}
	defer c.stop()
	before, err := c.shares(ctx, size-1, lab.Cluster.JoinKeys)
	if err != nil {
		return j, err
	}
	after, err := c.shares(ctx, size, lab.Cluster.JoinKeys)
	if err != nil {
		return j, err
	}
	if err := c.grow(ctx, before); err != nil {
		return j, err
	}
	for i, p := range c.nodes {
		if _, err := p.Send(ctx, lab.itemsOf(before[i]).Store()); err != nil {
			return j, p.Annotate(err)
		}
	}
	moved := lab.itemsOf(after[size-1])
	j.keys = moved.Count
	err = lab.withServer(ctx, lab.Servers[0], settings, func(p *server.Process) error {
		pool, err := p.Open(ctx, refillConnections, 1, func(int, int) workload.Source { return moved.Store() })
		if err != nil {
			return err
		}
		defer pool.Close()
		result, err := pool.Run(ctx, load.Plan{Depth: 1})
		j.refill = result.Elapsed
		return err
	})
	if err != nil {
		return j, err
	}

	began := time.Now()
	if err := c.startNext(ctx); err != nil {
		return j, err
	}
	joiner := c.nodes[size-1]
	first, err := lab.awaitItems(ctx, joiner, moved.Count)
	if err == nil {
		err = lab.awaitOwner(ctx, joiner, moved)
	}
	j.whole, j.moving = time.Since(began), time.Since(first)
	if err == nil {
		err = requireAll(ctx, joiner, moved, "join")
	}
	return j, joiner.Annotate(err)
}

// awaitItems returns once a new node has so many items. It returns the last time when it was seen to have none.
func (lab *Lab) awaitItems(ctx context.Context, p *server.Process, want int) (empty time.Time, err error) {
	const heartbeatKeys = 1
	empty = time.Now()
	for last, changed := 0, empty; ; time.Sleep(pollInterval) {
		now := time.Now()
		items, err := counter(ctx, p, "curr_items")
		switch {
		case err != nil || items >= want:
			return empty, err
		case items <= heartbeatKeys && last <= heartbeatKeys:
			empty = now
		}
		if items > last {
			last, changed = items, now
		}
		if now.Sub(changed) > lab.Timeout {
			return empty, fmt.Errorf("the new node has %d of its %d keys, and has got none for %v", items, want, lab.Timeout)
		}
	}
}
