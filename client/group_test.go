//go:build integration

package client

import (
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func TestALoadOutlivesItsMaster(t *testing.T) {
	zk, ctx := zktest.Start(t), t.Context()
	join := func() *quivertest.Server {
		n := quivertest.Start(t, "-z", zk.Addr, "--service", "loads", "--group", "g", "--zookeeper-timeout", "30s", "-l", "127.0.0.1")
		conn := texttest.Dial(t, n.Addr)
		eventually(t, "it was listed", func() bool { return conn.Ask("ready") == "READY" })
		return n
	}
	master := join()
	join()
	cfg := Config{ZooKeeper: []string{zk.Addr}, Service: "loads", ReadPreference: ReadSlave, FailoverTimeout: patience}
	s := site{a: connect(t, cfg), b: connect(t, cfg), key: "k", gate: newGate(t)}
	matches(t, s.a.Set(ctx, Item{Key: "updated", TTL: time.Hour}), nil)
	first, second := s.holdLease(t, patient), s.waitElsewhere(t, never(t))

	master.Kill()
	of(s.a.Update(ctx, "updated", appending("v"))).is(t, []byte("v"))
	same(t, timeLeft(t, s.a, "updated").Round(time.Hour), time.Hour)
	valueOf(t, s.a, "k").fails(t, ErrNotFound)
	s.gate.next <- giving("v")
	of(first()).is(t, "v")
	of(second()).is(t, "v")
}
