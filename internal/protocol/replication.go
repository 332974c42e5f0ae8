package protocol

import (
	"maps"

	"github.com/quiver-cache/quiver/engine"
)

// Replication is a server's membership of a replication group.
type Replication interface {
	// Attach makes a session a replica's link, given the words after "replicate".
	// The text of an error is fit to send.
	Attach(s *Session, args [][]byte) (Link, error)
	// Switchover hands the master's role to the replica at an address, or to any
	// if that is empty. It waits for the outcome, and returns the new master.
	Switchover(to string) (string, error)
	Status() GroupStatus
}

// Link is the master's end of a replica's connection. It belongs to the session's worker.
type Link interface {
	// Step takes the place of a codec's Parse.
	Step() Step
	Close()
}

// GroupStatus is a member's view of its group.
type GroupStatus struct {
	// Role is one of GroupRoles, and Master an address or empty.
	Role, Master string
	Term         uint64
	// Listed says that clients know the member, and Writable that it takes writes.
	Listed, Writable bool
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

// GroupRoles lists them.
var GroupRoles = []string{RoleMaster, RoleReplica, RoleSyncing, RoleWaiting}

// FlushSchedule is the flushes that are waiting. All is Never if there is no such one.
type FlushSchedule struct {
	All      engine.Time
	Prefixes map[string]engine.Time
}

// FlushRevision changes whenever the schedule does.
func (s *Server) FlushRevision() uint64 { return s.flushes.revision.Load() }

// FlushSchedule returns a copy. A flush that has left it has reached the engine.
func (s *Server) FlushSchedule() FlushSchedule {
	f := &s.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	return FlushSchedule{All: f.all, Prefixes: maps.Clone(f.prefixes)}
}

// SetFlushSchedule replaces the schedule, and keeps its map.
func (s *Server) SetFlushSchedule(schedule FlushSchedule) {
	f := &s.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all, f.prefixes = schedule.All, schedule.Prefixes
	f.revision.Add(1)
}

func (s *Server) suspendFlushes(suspended bool) {
	f := &s.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	f.suspended = suspended
	s.runDueFlushes()
}
