package replication

import (
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// Status is a member's view of its group.
type Status struct {
	// Role is one of Roles, and Master an address or empty.
	Role, Master string
	Term         uint64
	// Ready says that clients know the member and that it answers them, and Writable that it takes writes.
	Ready, Writable bool
	// Replicas counts those that a master has in sync.
	Replicas int
	// LagBytes is how far a replica, or a master's slowest, is behind.
	LagBytes uint64
	// Copies counts the full copies that the member has begun to send or receive.
	Copies uint64
}

// The roles in a group.
const (
	RoleMaster  = "master"
	RoleReplica = "replica"
	RoleSyncing = "syncing"
	RoleWaiting = "waiting"
)

// Roles lists them.
var Roles = []string{RoleMaster, RoleReplica, RoleSyncing, RoleWaiting}

var roleNames = [...]string{insync.Waiting: RoleWaiting, insync.Syncing: RoleSyncing, insync.Replica: RoleReplica, insync.Master: RoleMaster}

// view is the machine's condition as of the last tick, or the last change of role or state.
type view struct {
	insync.Status
	state    *insync.State
	replicas []insync.Progress
	// lag is how far a replica was behind when it last heard.
	lag           uint64
	leaving       bool
	steppedDownAt time.Time
}

func (v *view) hasSyncingReplica() bool {
	return slices.ContainsFunc(v.replicas, func(p insync.Progress) bool { return p.Linked && !p.InSync && !p.Resigned })
}

// publish needs the lock.
func (g *Group) publish() {
	v := &view{Status: g.status, state: g.state, replicas: g.machine.Replicas(), leaving: g.leaving, steppedDownAt: g.steppedDownAt}
	if g.follower != nil {
		v.lag = g.follower.lag
	}
	g.view.Store(v)
}

// Status may be called from any goroutine, and never waits.
func (g *Group) Status() Status {
	v, leased, listedAs := g.view.Load(), g.lease.Valid(), g.listedAs.Load()
	mayBeListedAsMaster := v.Role == insync.Master || time.Since(v.steppedDownAt) < renameTimeout
	status := Status{
		Role: roleNames[v.Role], Master: v.state.Master().Addr, Term: v.state.Term, LagBytes: v.lag, Copies: g.copies.Load(),
		Ready:    leased && (listedAs == zookeeper.Slave || listedAs == zookeeper.Master && mayBeListedAsMaster),
		Writable: leased && v.Writable,
	}
	for _, p := range v.replicas {
		status.LagBytes = max(status.LagBytes, p.Lag)
		if p.InSync {
			status.Replicas++
		}
	}
	return status
}

// Standing implements [cluster.Resident].
func (g *Group) Standing() cluster.Standing {
	v := g.view.Load()
	master := v.Role == insync.Master
	followed := slices.ContainsFunc(v.replicas, func(p insync.Progress) bool { return p.Linked && !p.Resigned })
	return cluster.Standing{Master: master, Alone: master && !followed}
}

// logChange needs the lock.
func (g *Group) logChange(before insync.Status, stateBefore *insync.State) {
	if g.status.Role != before.Role {
		g.log.Info().Str("group", g.config.Cluster.Group).Str("role", roleNames[g.status.Role]).Uint64("term", g.state.Term).Msg("new role")
	}
	if g.status.Role != insync.Master || g.state == stateBefore {
		return
	}
	if stateBefore.History != g.state.History && len(stateBefore.InSync) > 0 {
		g.log.Warn().Msg("no in-sync member is left, so the group starts empty")
	}
	for _, member := range stateBefore.InSync {
		if !g.state.Has(member.ID) && member.Addr != g.self.Addr {
			g.log.Info().Str("member", member.Addr).Msg("removed from the in-sync set")
		}
	}
	for _, member := range g.state.InSync[1:] {
		if !stateBefore.Has(member.ID) {
			g.log.Info().Str("member", member.Addr).Msg("added to the in-sync set")
		}
	}
}

// warnIfStuck says once why a member has been of no use for a while. It needs the lock.
func (g *Group) warnIfStuck(now time.Duration) {
	const limit = 5 * time.Second
	switch {
	case now < g.status.Lease || g.status.Role == insync.Syncing || g.leaving:
		g.stuckSince = now
	case g.stuckSince == 0 || now-g.stuckSince < limit:
	case g.status.Role == insync.Master:
		g.stuckSince = 0
		g.log.Warn().Msg("refusing clients: this master can reach neither all its replicas nor ZooKeeper")
	default:
		g.stuckSince = 0
		var members []string
		for _, member := range g.state.InSync {
			members = append(members, member.Addr)
		}
		g.log.Warn().Strs("in_sync", members).Msg("waiting for a place in the group, or for one of its in-sync members to lead it")
	}
}
