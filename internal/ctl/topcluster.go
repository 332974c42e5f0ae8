package ctl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/textconn"
)

const (
	// relistInterval is how often the members are read again.
	relistInterval = 3 * time.Second
	// nodeTimeout bounds how long a silent node holds up the frame of all.
	nodeTimeout = 2 * time.Second
)

// clusterFrame is one view of all nodes.
type clusterFrame struct {
	Service string    `json:"service"`
	Time    time.Time `json:"time"`
	Nodes   []nodeRow `json:"nodes"`
	// Note says why the list of nodes may be old.
	Note string `json:"note,omitempty"`
}

type nodeRow struct {
	Address string `json:"address"`
	Group   string `json:"group,omitempty"`
	// Error says why a node has no figures.
	Error string `json:"error,omitempty"`

	*nodeFigures
}

type nodeFigures struct {
	Role            string     `json:"repl_role,omitempty"`
	Items           int64      `json:"items"`
	Connections     int64      `json:"connections"`
	HitRatio        *float64   `json:"hit_ratio"`
	Rates           rates      `json:"per_second"`
	Forwarded       float64    `json:"forwarded_per_second"`
	ForwardFailures float64    `json:"forward_failures_per_second"`
	Memory          memory     `json:"memory_bytes"`
	Ring            *ownership `json:"ring,omitempty"`
}

// watchedNode has the connection to a node and its latest sample. Both are nil after a failure.
type watchedNode struct {
	conn   *textconn.Conn
	before *sample
}

// followCluster is follow for all nodes. It fails only if it cannot find them at the start.
func (t Top) followCluster(ctx context.Context, o *Options, show func(view) bool) error {
	l, err := t.Cluster.list(ctx, o)
	if err != nil {
		return err
	}
	// This reads the password's file, which the nodes' goroutines must not race for.
	if _, err := o.loginToken(); err != nil {
		return err
	}
	brief := *o
	brief.Timeout = min(o.Timeout, nodeTimeout)
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var nodes map[string]*watchedNode
	var note string
	for listedAt := time.Now(); ; {
		began, first := time.Now(), nodes == nil
		nodes = keepNodes(nodes, l)
		f := &clusterFrame{Service: t.Cluster.Service, Time: began, Nodes: sampleNodes(ctx, &brief, l, nodes), Note: note}
		if ctx.Err() != nil || !first && !show(f) {
			return nil
		}
		if time.Since(listedAt) >= relistInterval {
			fresh, err := t.Cluster.list(ctx, &brief)
			listedAt, l, note = time.Now(), cmp.Or(fresh, l), ""
			if err != nil {
				note = "the list of nodes may be old: " + err.Error()
			}
		}
		if !sleep(ctx, t.Interval-time.Since(began)) {
			return nil
		}
	}
}

// keepNodes returns the nodes of a listing by address, and hangs up on those that have left it.
func keepNodes(old map[string]*watchedNode, l *listing) map[string]*watchedNode {
	nodes := map[string]*watchedNode{}
	for _, member := range slices.Concat(l.members, l.unlisted) {
		nodes[member.Addr] = cmp.Or(old[member.Addr], new(watchedNode))
	}
	for addr, node := range old {
		if nodes[addr] == nil {
			node.hangUp()
		}
	}
	return nodes
}

func sampleNodes(ctx context.Context, o *Options, l *listing, nodes map[string]*watchedNode) []nodeRow {
	rows := []nodeRow{}
	for _, member := range slices.Concat(l.members, l.unlisted) {
		// A node that changes its role is listed twice for a moment.
		if !slices.ContainsFunc(rows, func(row nodeRow) bool { return row.Address == member.Addr }) {
			rows = append(rows, nodeRow{Address: member.Addr, Group: member.Group})
		}
	}
	var sampling errgroup.Group
	sampling.SetLimit(maxProbes)
	for i := range rows {
		sampling.Go(func() error {
			row, node := &rows[i], nodes[rows[i].Address]
			if err := node.sample(ctx, o, row); err != nil {
				row.Error = "unreachable: " + err.Error()
				node.hangUp()
			}
			return nil
		})
	}
	_ = sampling.Wait() // Each keeps its own failure.
	return slices.DeleteFunc(rows, func(row nodeRow) bool {
		return row.nodeFigures == nil && slices.ContainsFunc(l.unlisted, func(m zookeeper.Member) bool { return m.Addr == row.Address })
	})
}

func (n *watchedNode) hangUp() {
	if n.conn != nil {
		n.conn.Close()
	}
	*n = watchedNode{}
}

func (n *watchedNode) sample(ctx context.Context, o *Options, row *nodeRow) (err error) {
	if n.conn == nil {
		if n.conn, err = o.DialServer(ctx, row.Address); err != nil {
			return err
		}
	}
	now, err := takeFigures(n.conn)
	if err != nil {
		return err
	}
	before := n.before
	n.before = now
	if before == nil {
		row.Error = "measuring"
		return nil
	}
	f, elapsed := newFrame(row.Address, before, now), now.at.Sub(before.at)
	row.nodeFigures = &nodeFigures{
		Role: now.general.Get("repl_role"), Items: f.Items, Connections: f.Connections, HitRatio: f.HitRatio, Rates: f.Rates, Memory: f.Memory,
		Forwarded:       rate(before.general, now.general, "forwarded", elapsed),
		ForwardFailures: rate(before.general, now.general, "forward_failures", elapsed),
		Ring:            ownershipIn(now.general),
	}
	return nil
}

func (f *clusterFrame) lines(width, height int) []line {
	const columns = " %6s %6s %6s %6s %6s %6s %6s %7s  %s"
	names, nameWidth := make([]string, len(f.Nodes)), len("NODE")
	for i, node := range f.Nodes {
		names[i] = node.name()
		nameWidth = max(nameWidth, len(names[i]))
	}
	list := []string{fit("NODE", nameWidth) + fmt.Sprintf(columns, "SHARE", "OPS/S", "FWD/S", "FAIL/S", "HITS", "ITEMS", "MEMORY", "CLIENTS", "HAND-OVER")}
	if f.Note != "" {
		list = append(list, Text(f.Note))
	}
	var operations, forwarded float64
	for i, n := range f.Nodes {
		row := " " + Text(n.Error)
		if n.nodeFigures != nil {
			hitRatio := "-"
			if n.HitRatio != nil {
				hitRatio = percent(*n.HitRatio)
			}
			row = fmt.Sprintf(columns, n.Ring.share(), count(n.Rates.Operations), count(n.Forwarded), count(n.ForwardFailures), hitRatio,
				count(float64(n.Items)), percent((n.Memory.Items+n.Memory.Index)/max(n.Memory.Limit, 1)), count(float64(n.Connections)), n.Ring.handOver())
			operations, forwarded = operations+n.Rates.Operations, forwarded+n.Forwarded
		}
		list = append(list, fit(names[i], nameWidth)+row)
	}
	title := fmt.Sprintf("%s  %d nodes  %s  %s ops/s, %s forwarded", Text(f.Service), len(f.Nodes), f.Time.Format(time.TimeOnly), count(operations), count(forwarded))
	lines := appendList([]line{{title, true}}, shorten(list, max(height-2, 0)))
	lines = lines[:min(len(lines), height)]
	for i := range lines {
		lines[i].text = fit(lines[i].text, width)
	}
	return lines
}

func (n nodeRow) name() string {
	words := []string{n.Group, n.Address, ""}
	if n.nodeFigures != nil {
		words[2] = n.Role
	}
	return Text(strings.TrimSpace(strings.Join(words, " ")))
}
