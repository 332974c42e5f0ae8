package replication

// Status is a member's view of its group.
type Status struct {
	// Role is one of Roles, and Master an address or empty.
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

// Roles lists them.
var Roles = []string{RoleMaster, RoleReplica, RoleSyncing, RoleWaiting}
