package replication_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/cache/flash/flashtest"
	"github.com/quiver-cache/quiver/internal/cluster/replication"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

func TestValuesOnFlashAreCopiedChangedAndLostTogether(t *testing.T) {
	const count = 200
	store, value := new(replication.MemoryStore), strings.Repeat("v", 5000)
	join := func(disk *flashtest.Disk) member {
		return member{servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
			cfg.Cluster.Group, cfg.Cluster.BacklogBytes, cfg.Flash.IdleSeconds, cfg.Flash.RestoreRate = "g", 16<<20, 0, 0
			servertest.UseFlash(cfg, opts, disk, 16<<20)
		}), t}.join(store)
	}
	awaitFlash := func(m member) {
		wait.Until(t, "the values have moved", func() bool { return m.Cache.Flash().Stats().Items == count })
	}
	disk := flashtest.NewDisk(flashtest.Faults{Uncached: 2}, 1)
	master := join(disk)
	for n := range count {
		master.expect(set(fmt.Sprint(n), value), "STORED")
	}
	awaitFlash(master)
	replica := join(flashtest.NewDisk(flashtest.Faults{Uncached: 2}, 2))
	awaitFlash(replica)

	master.expect("append 0 0 0 1\r\nx", "STORED")
	master.expect("md 1 I", "HD")
	master.expect("touch 2 500", "TOUCHED")
	disk.SetFaults(flashtest.Faults{FailedReads: 1})
	master.expect("mg 3 v", "EN")
	master.handOver(replica)

	c := replica.Dial()
	c.Send("mg 0 v\r\nmg 1 v\r\nmg 2 t\r\nmg 3\r\n")
	c.Receive("VA 5001\r\n" + value + "x\r\nVA 5000 X W\r\n" + value + "\r\nHD t500\r\nEN\r\n")
	for n := 4; n < count; n++ {
		c.Send(fmt.Sprintf("mg %d v\r\n", n))
		c.Receive("VA 5000\r\n" + value + "\r\n")
	}
	replica.requireCopies(1)
}
