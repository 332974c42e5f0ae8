package study

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/workload"
	"github.com/quiver-cache/quiver/client"
)

// ClusterOptions shape the measurements of a cluster.
type ClusterOptions struct {
	// Twemproxy is the program to compare forwarding with, or empty for none.
	Twemproxy string
	// JoinKeys is how many keys a cluster holds when a node joins it, and Joins how often that is timed.
	JoinKeys, Joins int
}

// pollInterval is short beside a hand-over, and long beside the stats that it asks for.
const pollInterval = 5 * time.Millisecond

// MeasureCluster prices a node's own keys, the keys that it forwards, and a join.
func (lab *Lab) MeasureCluster(ctx context.Context) ([]*report.Table, error) {
	tables, err := lab.measureRouting(ctx)
	if err != nil || lab.Cluster.Joins == 0 {
		return tables, err
	}
	joins, err := lab.measureJoins(ctx)
	if err != nil {
		return tables, err
	}
	return append(tables, joins...), nil
}

// A cluster is a new service. Its addresses, and so its ring, are known before its nodes start.
type cluster struct {
	lab       *Lab
	service   *service
	settings  server.Settings
	addresses []netip.AddrPort
	nodes     []*server.Process
}

func (lab *Lab) newCluster(size int, settings server.Settings) (*cluster, error) {
	c := &cluster{lab: lab, service: newService(), settings: settings}
	for len(c.addresses) < size {
		address, err := server.FreeAddress()
		if err != nil {
			return nil, err
		}
		if !slices.Contains(c.addresses, address) {
			c.addresses = append(c.addresses, address)
			c.service.addresses = append(c.service.addresses, address.String())
		}
	}
	return c, nil
}

// startNext starts the next node. The last is the one to measure, so the others run on the generator's CPUs.
func (c *cluster) startNext(ctx context.Context) error {
	s := c.settings
	s.Address, s.CPUs = c.addresses[len(c.nodes)], c.lab.ClientCPUs
	if len(c.nodes) == len(c.addresses)-1 {
		s.CPUs = c.lab.ServerCPUs
	}
	s.Threads = len(s.CPUs)
	p, err := c.lab.commandIn(c.service).Start(ctx, s, c.lab.Timeout)
	if err == nil {
		c.nodes = append(c.nodes, p)
	}
	return err
}

func (c *cluster) stop() {
	for _, p := range c.nodes {
		p.Stop()
	}
	c.lab.removeService(c.service)
}

// shares returns the numbers of the first keys, by their owner in a ring of the first size nodes.
func (c *cluster) shares(ctx context.Context, size, keys int) ([][]int32, error) {
	var names []string
	for _, address := range c.addresses[:size] {
		names = append(names, address.String())
	}
	ring, err := client.New(ctx, client.Config{Servers: names})
	if err != nil {
		return nil, err
	}
	defer ring.Close()
	shares := make([][]int32, size)
	for id := range keys {
		owner := slices.Index(names, ring.Owner(workload.Key(id)))
		shares[owner] = append(shares[owner], int32(id))
	}
	return shares, nil
}

// grow starts a node for each share, and returns once each serves its own.
func (c *cluster) grow(ctx context.Context, shares [][]int32) error {
	for range shares {
		if err := c.startNext(ctx); err != nil {
			return err
		}
	}
	// A node may serve its share while it still has others' to give away, so all are asked.
	for i, p := range c.nodes {
		if err := c.lab.awaitOwner(ctx, p, c.lab.itemsOf(shares[i])); err != nil {
			return p.Annotate(err)
		}
	}
	return nil
}

func (lab *Lab) itemsOf(numbers []int32) workload.Items {
	return workload.Items{Count: len(numbers), Sizes: lab.Mix.Sizes, Numbers: numbers}
}

// awaitOwner returns once a node answers for a sample of the items without forwarding.
func (lab *Lab) awaitOwner(ctx context.Context, p *server.Process, items workload.Items) error {
	const sampleKeys = 100
	for deadline := time.Now().Add(lab.Timeout); time.Now().Before(deadline); time.Sleep(pollInterval) {
		before, err := counter(ctx, p, "forwarded")
		if err != nil {
			return err
		}
		if _, err := p.Send(ctx, items.Sample(1+items.Count/sampleKeys)); err != nil {
			return err
		}
		if after, err := counter(ctx, p, "forwarded"); err != nil || after == before {
			return err
		}
	}
	return fmt.Errorf("the node still lacks its share of the ring after %v; is ZooKeeper at %s?", lab.Timeout, lab.ZooKeeper)
}

// counter returns the value of a stat.
func counter(ctx context.Context, p *server.Process, name string) (int, error) {
	text, err := p.Stat(ctx, name)
	if err != nil {
		return 0, err
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("the stat %s is %q", name, text)
	}
	return n, nil
}
