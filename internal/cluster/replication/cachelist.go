package replication

import (
	"fmt"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const (
	// renameDelay lets an old master's refusals reach its clients before the list
	// changes. A client that hears of it from the list resends what was executed too.
	renameDelay = 100 * time.Millisecond
	// renamePatience is how long a new master waits for the old one to rename itself.
	renamePatience = 2 * time.Second
)

// list brings the member's entry in the cache list into line with its role.
func (m *member) list() error {
	_, listed := m.board.entryOf(m.self.Addr)
	switch {
	case m.reign != nil && listed == zookeeper.Master:
		if m.reign.listedAt.IsZero() {
			m.reign.listedAt = time.Now()
		}
		return nil
	case m.reign != nil:
		return m.listAsMaster()
	case listed == zookeeper.Master && time.Since(m.abdicatedAt) < renameDelay:
		m.hurry = true
		return nil
	case m.inSync() || listed == zookeeper.Master:
		return m.listAs(zookeeper.Slave)
	case listed != "" && !m.masterListed() && time.Since(m.abdicatedAt) < renamePatience:
		return nil // Clients take a swap of roles more gently than the loss of a master.
	}
	return m.listAs("")
}

func (m *member) masterListed() bool {
	master, _ := m.board.seatOf(m.board.state.Master)
	_, role := m.board.entryOf(master.Addr)
	return role == zookeeper.Master
}

func (m *member) listAsMaster() error {
	for name, other := range m.board.listed {
		if other.Role != zookeeper.Master {
			continue
		}
		if time.Since(m.reign.began) < renamePatience {
			return nil
		}
		m.hurry = true
		return m.board.relist(name, "", nil)
	}
	m.hurry = true
	return m.listAs(zookeeper.Master)
}

// listAs unlists the member if the role is empty.
func (m *member) listAs(role zookeeper.Role) error {
	from, listed := m.board.entryOf(m.self.Addr)
	if listed == role {
		return nil
	}
	var to string
	if role != "" {
		to = zookeeper.Member{Group: m.board.group, Role: role, Addr: m.self.Addr, Hostname: m.self.Hostname}.Name()
	}
	return m.board.relist(from, to, fmt.Appendf(nil, "%dMB", m.cache.Limits().MemoryBytes>>20))
}
