package layout

import (
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// target is where the arcs belong: the ring of the listed members that want a share.
type target struct {
	// names have been the same since changedAt.
	names     []string
	changedAt time.Duration
	owners    ring.Table[string]
	// surplus is this member's.
	surplus ring.Table[string]
	// ownerless says that some arc has no owner.
	ownerless bool

	// These are for [Status].
	share, targetShare float64
	alone, settled     bool
}

// retarget follows a change of the layout, of the list or of draining.
func (m *Machine) retarget() {
	if m.layout == nil {
		return
	}
	t, self := &m.target, m.cfg.Name
	var names []string
	for name := range m.store.listed {
		member, known := m.layout.Members[name]
		wants := member.up() && !member.Draining || member.Foreign || !known && !m.cfg.Group
		if wants && (name != self || !m.draining) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	if !slices.Equal(names, t.names) {
		t.names, t.changedAt, t.owners = names, m.now, ringOf(names)
	}
	shares := m.layout.Owners.Shares()
	t.surplus, t.ownerless = m.layout.surplus(self, t.owners), shares[""] > 0
	t.share, t.targetShare = shares[self], t.owners.Shares()[self]
	t.alone = !slices.ContainsFunc(names, func(name string) bool { return name != self })
	t.settled = slices.Equal(m.layout.Owners, t.owners)
}
