package smget

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

// conclude puts what was gathered in random order into that of the reply, and
// drops what lies beyond its end.
func (m *Merge) conclude() {
	for last := len(m.best) - 1; last >= 0 && !m.stop.IsZero() && m.order(m.bkeyAt(last), m.stop.Bytes()) > 0; last-- {
		m.forget(m.entries[m.best[last]].tree)
		m.best = m.best[:last]
	}
	slices.Sort(m.missed)
	if m.full() {
		last := m.bkeyAt(len(m.best) - 1)
		m.cuts = slices.DeleteFunc(m.cuts, func(c cut) bool { return m.order(c.edge.Bytes(), last) >= 0 })
	}
	slices.SortFunc(m.cuts, func(a, b cut) int {
		return cmp.Or(m.order(a.edge.Bytes(), b.edge.Bytes()), cmp.Compare(a.tree, b.tree))
	})
}

// Status returns how a complete merge ended: OK, or the failure of the earliest
// key that had one. The other results mean something only with OK.
func (m *Merge) Status() engine.Status { return m.failure }

// Elements returns the number of elements in the reply.
func (m *Merge) Elements() int { return max(len(m.best)-m.offset, 0) }

// Element returns one of those, with the key and the flags of its tree.
func (m *Merge) Element(list []byte, i int) (key []byte, flags uint32, element *engine.Element) {
	e := &m.entries[m.best[m.offset+i]]
	t := &m.trees[e.tree]
	return t.key(list), t.flags, &e.element
}

// Duplicated reports whether two elements in the reply share a bkey.
func (m *Merge) Duplicated() bool {
	for place := m.offset + 1; place < len(m.best); place++ {
		if bytes.Equal(m.bkeyAt(place-1), m.bkeyAt(place)) {
			return true
		}
	}
	return false
}

// MissedKeys returns the number of keys that took no part.
func (m *Merge) MissedKeys() int { return len(m.missed) }

// MissedKey returns one of those, in request order, and the cause.
func (m *Merge) MissedKey(list []byte, i int) (key []byte, cause engine.Status) {
	t := &m.trees[m.missed[i]]
	return t.key(list), t.missed
}

// TrimmedKeys returns the number of trees that may have lost elements which
// belong in the reply. The old form lists none.
func (m *Merge) TrimmedKeys() int { return len(m.cuts) }

// TrimmedKey returns one of those, in scan order, and the bkey beside its trimmed region.
func (m *Merge) TrimmedKey(list []byte, i int) (key []byte, edge *engine.Bkey) {
	c := &m.cuts[i]
	return m.trees[c.tree].key(list), &c.edge
}

// CutShort reports whether the old form met a trimmed tree and has fewer
// elements than were asked for.
func (m *Merge) CutShort() bool { return !m.stop.IsZero() && !m.full() }
