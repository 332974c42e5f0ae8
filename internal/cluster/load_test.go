//go:build integration

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/client"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

const (
	callers       = 6
	keysPerCaller = 40
	// A call has no deadline of its own. One that takes hungAfter has hung.
	hungAfter = 20 * time.Second
)

// load keeps callers busy, each on keys of its own, whose values carry the key and a version.
type load struct {
	*service
	client *client.Client
	// stretch is odd while the cluster is settled. A round that lies within
	// one such stretch must succeed, and read its own writes.
	stretch      atomic.Int64
	strictRounds atomic.Int64
	rounds       atomic.Int64
	failures     atomic.Int64
}

func (l *load) run(ctx context.Context, caller int) {
	random := rand.New(rand.NewPCG(1, uint64(caller)))
	for version := 1; ctx.Err() == nil && !l.Failed(); version++ {
		keys := make([]string, 4)
		for i, n := range random.Perm(keysPerCaller)[:len(keys)] {
			keys[i] = fmt.Sprintf("c%d:%d", caller, n)
		}
		stretch := l.stretch.Load()
		call, cancel := context.WithCancel(context.Background())
		watchdog := time.AfterFunc(hungAfter, cancel)
		err := l.round(call, keys, version)
		cancel()
		if !watchdog.Stop() {
			l.Errorf("a call hung, and ended with %v", err)
		}
		l.rounds.Add(1)
		switch {
		case stretch%2 == 1 && stretch == l.stretch.Load():
			l.strictRounds.Add(1)
			if err != nil {
				l.Errorf("in a settled cluster: %v", err)
			}
		case err != nil:
			l.failures.Add(1)
		}
		time.Sleep(time.Millisecond) // Leaves the machine to ZooKeeper and the nodes.
	}
}

// round writes keys and trees, and reads them back.
func (l *load) round(ctx context.Context, keys []string, version int) error {
	pipeline := l.client.Pipeline()
	for _, key := range keys {
		value := fmt.Appendf(nil, "%s=%d", key, version)
		if err := l.client.Set(ctx, client.Item{Key: key, Value: value}); err != nil {
			return err
		}
		pipeline.BopUpsert("tree-"+key, client.Element{Value: value}, &client.CreateOptions{})
	}
	if _, err := pipeline.Execute(ctx); err != nil {
		return err
	}
	items, err := l.client.GetMulti(ctx, keys)
	for _, key := range keys {
		item, found := items[key]
		err = errors.Join(err, l.judge(key, item.Value, found, version))
	}
	tree, treeErr := l.client.BopGet(ctx, "tree-"+keys[0], client.All())
	if treeErr == nil {
		treeErr = l.judge(keys[0], tree.Elements[0].Value, true, version)
	}
	return errors.Join(err, treeErr)
}

// judge fails the test on a value that was never written to the key. A miss or
// an older version is only an error of the round: a cache's keys may be moving.
func (l *load) judge(key string, value []byte, found bool, version int) error {
	if !found {
		return fmt.Errorf("%s is missing", key)
	}
	digits, own := strings.CutPrefix(string(value), key+"=")
	got, err := strconv.Atoi(digits)
	if !own || err != nil || got < 1 || got > version {
		l.Errorf("%s holds %q at version %d", key, value, version)
	}
	if got != version {
		return fmt.Errorf("%s holds %q, not version %d", key, value, version)
	}
	return nil
}

// settle waits for the client to reach just these nodes, and then for faultless rounds.
func (l *load) settle(nodes ...*quivertest.Server) {
	l.Helper()
	wait.Until(l, "the client knows the members", func() bool { return slices.Equal(l.client.Nodes(), addrsOf(nodes...)) })
	l.awaitOwners(zookeeper.Plain, addrsOf(nodes...)...)
	// Each connection of the pool must have come back.
	good := 0
	wait.Until(l, "the members answer", func() bool {
		good++
		if l.client.Ping(l.Context()) != nil {
			good = 0
		}
		return good == 8
	})
	l.stretch.Add(1)
	l.awaitStrictRounds()
}

func (l *load) awaitStrictRounds() {
	l.Helper()
	want := l.strictRounds.Load() + 200
	wait.Until(l, "the load has gone on", func() bool { return l.strictRounds.Load() >= want || l.Failed() })
}

// disturb allows failures and misses until the next settle.
func (l *load) disturb() { l.stretch.Add(1) }

func TestThreeNodesUnderLoad(t *testing.T) {
	t.Parallel()
	quivertest.Binary(t, "quiver")
	zooKeeper := zktest.Start(t)
	s := &service{t, "load", zooKeeper, zooKeeper.Connect()}
	// Only the nodes that will be killed have a short timeout. The others must outlast a slow restart of ZooKeeper.
	const timeout = "--zookeeper-timeout=4s"
	a, b := s.start(timeout), s.start()
	c, err := client.New(t.Context(), client.Config{ZooKeeper: []string{zooKeeper.Addr}, Service: s.code})
	must.Succeed(s, err)
	defer c.Close()

	l := &load{service: s, client: c}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for caller := range callers {
		running.Go(func() { l.run(ctx, caller) })
	}
	l.settle(a, b)

	t.Log("a join")
	l.disturb()
	third := s.start(timeout)
	l.settle(a, b, third)

	t.Log("a clean leave, and a return")
	l.disturb()
	b.Stop()
	s.requireListed(a, third)
	l.settle(a, third)
	l.disturb()
	b = s.start("-l", b.Addr)
	l.settle(a, b, third)

	t.Log("a crash, and a restart at once")
	l.disturb()
	a.Kill()
	a = s.start("-l", a.Addr)
	l.settle(a, b, third)

	t.Log("a crash for good")
	l.disturb()
	third.Kill()
	l.settle(a, b)
	l.disturb()
	third = s.start()
	l.settle(a, b, third)

	t.Log("ZooKeeper restarts, which no call may notice")
	s.admin.Close() // A starting ZooKeeper may never answer a handshake, for which the library waits minutes.
	zooKeeper.Stop()
	s.dial(a.Addr).await("stats zookeeper", "zk_connected false")
	l.awaitStrictRounds()
	zooKeeper.Restart()
	s.admin = zooKeeper.Connect()
	for _, node := range []*quivertest.Server{a, b, third} {
		s.dial(node.Addr).await("stats zookeeper", "zk_connected true|STAT zk_ready true")
	}
	l.awaitStrictRounds()
	s.requireListed(a, b, third)

	t.Log("the watches have survived")
	l.disturb()
	b.Stop()
	l.settle(a, third)
	t.Logf("%d rounds, %d of them strict; %d failed or missed during a change", l.rounds.Load(), l.strictRounds.Load(), l.failures.Load())
}
