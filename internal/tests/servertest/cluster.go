package servertest

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
)

// Cluster is servers that forward to each other without ZooKeeper. The test places the keys.
type Cluster []*Server

// StartCluster starts so many servers, with an equal part of the ring for each. Their clocks move together.
func StartCluster(t testing.TB, count int, configure func(*config.Config, *server.Options)) (c Cluster) {
	t.Helper()
	for range count {
		s := start(t, configure, true)
		s.Peers.SetSecret("secret")
		c = append(c, s)
	}
	var table ring.Table[int32]
	for i, s := range c {
		table = table.Append(uint32(math.MaxUint32*uint64(i+1)/uint64(count)), int32(i))
		s.others = slices.Delete(slices.Clone(c), i, i+1)
	}
	for i, s := range c {
		s.Cache.SetPlacement(c.Placement(i, 1, table))
	}
	return c
}

// Placement returns that of the server at index self, if the table has the index of each position's owner.
func (c Cluster) Placement(self int, version uint64, table ring.Table[int32]) *cache.Placement {
	p := &cache.Placement{Version: version, Table: table, Lease: new(cache.Lease), Clean: true}
	p.Lease.Set(cache.LeaseClock() + time.Hour)
	for _, s := range c {
		p.Routes = append(p.Routes, cache.Route{Action: cache.Forward, Addr: s.Addr()})
	}
	p.Self, p.Routes[self] = p.Routes[self], cache.Route{Action: cache.Serve}
	return p
}

// Give has every server agree that the one at this index owns all keys.
func (c Cluster) Give(owner int, version uint64) {
	for i, s := range c {
		s.Cache.SetPlacement(c.Placement(i, version, ring.Uniform(int32(owner))))
	}
}
