package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// maxProbes is how many members are asked at once.
const maxProbes = 32

// health is a member as ZooKeeper lists it and as it describes itself.
type health struct {
	Address  string `json:"address"`
	Hostname string `json:"hostname"`
	Group    string `json:"group,omitempty"`
	Role     string `json:"role,omitempty"`
	// Health is "ready", "not ready", "unlisted" or "unreachable"; Error explains the last.
	Health string `json:"health"`
	Error  string `json:"error,omitempty"`

	*figures
}

type figures struct {
	Items        uint64  `json:"items"`
	Bytes        uint64  `json:"bytes"`
	LimitBytes   uint64  `json:"limit_bytes"`
	Connections  uint64  `json:"connections"`
	Uptime       uint64  `json:"uptime_seconds"`
	ReplRole     string  `json:"repl_role,omitempty"`
	ReplLagBytes *uint64 `json:"repl_lag_bytes,omitempty"`
	// Ring is nil for a member that does not forward.
	Ring *ownership `json:"ring,omitempty"`
}

var roleNames = map[zookeeper.Role]string{zookeeper.Master: "master", zookeeper.Slave: "slave"}

// PrintMembers lists the members with their health. It then fails unless there
// are some, and all are ready. A node that is draining is off the list, so it is shown but does not count.
func (cl *Cluster) PrintMembers(ctx context.Context, o *Options, out Output) error {
	l, err := cl.list(ctx, o)
	if err != nil {
		return err
	}
	// This reads the password's file, which the probes must not race for.
	if _, err := o.loginToken(); err != nil {
		return err
	}
	members := make([]health, len(l.members)+len(l.unlisted))
	var probes errgroup.Group
	probes.SetLimit(maxProbes)
	for i, m := range slices.Concat(l.members, l.unlisted) {
		members[i] = health{Address: m.Addr, Hostname: m.Hostname, Group: m.Group, Role: roleNames[m.Role]}
		probes.Go(func() error {
			if err := members[i].probe(ctx, o); err != nil {
				members[i].Health, members[i].Error = "unreachable", err.Error()
			}
			return nil
		})
	}
	_ = probes.Wait() // Each keeps its own failure.
	listed := slices.Clip(members[:len(l.members)])
	shown := listed
	for _, h := range members[len(listed):] {
		if h.figures != nil && h.Ring != nil {
			h.Health = "unlisted"
			shown = append(shown, h)
		}
	}
	if err := out.Result(shown, memberTable(shown, l.replicated)...); err != nil {
		return err
	}
	return cl.verdict(listed, l.malformed)
}

func (cl *Cluster) verdict(members []health, malformed []error) error {
	unwell := slices.DeleteFunc(slices.Clone(members), func(h health) bool { return h.Health == "ready" })
	switch {
	case len(malformed) > 0:
		return fmt.Errorf("the cache list has a bad name: %w", malformed[0])
	case len(members) == 0:
		return fmt.Errorf("the service %q has no member", cl.Service)
	case len(unwell) > 0:
		return fmt.Errorf("%d of %d members are not ready; %s: %s", len(unwell), len(members), unwell[0].Address, cmp.Or(unwell[0].Error, unwell[0].Health))
	}
	return nil
}

func (h *health) probe(ctx context.Context, o *Options) error {
	c, err := o.DialServer(ctx, h.Address)
	if err != nil {
		return err
	}
	defer c.Close()
	stats, err := c.Stats()
	if err != nil {
		return err
	}
	number := func(name string) uint64 { return uint64(max(stats.Number(name), 0)) }
	h.figures = &figures{
		Items: number("curr_items"), Bytes: number("bytes"), LimitBytes: number("limit_maxbytes"),
		Connections: number("curr_connections"), Uptime: number("uptime"), ReplRole: stats.Get("repl_role"), Ring: ownershipIn(stats),
	}
	if stats.Get("repl_lag_bytes") != "" {
		h.ReplLagBytes = new(number("repl_lag_bytes"))
	}
	reply, err := c.Ask("ready")
	h.Health = map[string]string{"READY": "ready", "NOT_READY": "not ready"}[reply]
	if h.Health == "" && err == nil {
		return errors.New("no clear answer to ready")
	}
	return err
}

func memberTable(members []health, replicated bool) [][]string {
	reports := slices.ContainsFunc(members, func(h health) bool { return h.figures != nil && (h.ReplRole != "" || h.ReplLagBytes != nil) })
	// row leaves out the first two cells and the last two where they do not apply.
	row := func(cells ...string) []string {
		if !reports {
			cells = cells[:len(cells)-2]
		}
		if !replicated {
			cells = cells[2:]
		}
		return cells
	}
	rows := [][]string{row("GROUP", "ROLE", "ADDRESS", "HOST", "HEALTH", "SHARE", "HAND-OVER", "ITEMS", "MEMORY", "CONNECTIONS", "UPTIME", "REPL_ROLE", "REPL_LAG_BYTES")}
	for _, h := range members {
		rows = append(rows, row(append([]string{h.Group, h.Role, h.Address, cmp.Or(h.Hostname, "-"), h.Health}, h.cells()...)...))
	}
	return rows
}

func (f *figures) cells() []string {
	if f == nil {
		return []string{"-", "-", "-", "-", "-", "-", "-", "-"}
	}
	lag := "-"
	if f.ReplLagBytes != nil {
		lag = strconv.FormatUint(*f.ReplLagBytes, 10)
	}
	return []string{
		f.Ring.share(), f.Ring.handOver(),
		strconv.FormatUint(f.Items, 10), size(float64(f.Bytes)) + " of " + size(float64(f.LimitBytes)), strconv.FormatUint(f.Connections, 10),
		uptime(int64(f.Uptime)), cmp.Or(f.ReplRole, "-"), lag,
	}
}
