package cache

import (
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/simple"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

// Only an upload can wait for the replicas. If Put went on, each connection could add a
// value to a congested log, and enough of them would push the replicas out of it.
func TestPutLeavesACongestedLogToAnUpload(t *testing.T) {
	cfg := config.Default()
	cfg.Workers, cfg.Cluster.Group, cfg.Cluster.BacklogBytes = 1, "group", 8<<20
	cache, err := New(&cfg, Rules{}, observe.NewHub(&cfg, zerolog.Nop(), time.Now, nil), simple.New, nil)
	must.Succeed(t, err)
	handle := cache.NewHandle(func(job func()) bool { job(); return true })
	gate := &Gate{Lease: new(Lease), Commit: cache.NewCommit()}
	gate.Lease.Set(LeaseClock() + time.Hour)
	cache.SetGate(gate)

	value := make([]byte, engine.MaxPutBytes-1)
	putByNewClient := func() bool {
		client := handle.NewClient(nil)
		client.Role, handle.PutAllowance = auth.Full, 1
		_, done := client.Put(&engine.Request{Key: []byte("k")}, value, new(engine.Item))
		return done
	}
	for putByNewClient() {
		if unconfirmed := cache.log.Head(); unconfirmed > cache.log.Size()/4+2*engine.MaxPutBytes {
			t.Fatalf("%d of the log's %d bytes are unconfirmed", unconfirmed, cache.log.Size())
		}
	}
	gate.Commit.Set(cache.log.Head())
	if !putByNewClient() {
		t.Error("Put is refused although the replicas have caught up")
	}
}
