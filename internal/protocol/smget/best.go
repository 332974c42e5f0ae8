package smget

import (
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

// entry is an element that is among the best so far.
type entry struct {
	element engine.Element
	tree    uint16
}

func (m *Merge) full() bool { return len(m.best) == m.offset+m.count }

func (m *Merge) bkeyAt(place int) []byte { return m.entries[m.best[place]].element.Bkey }

// admit keeps those elements of a tree's selection that belong among the best.
func (m *Merge) admit(list []byte, index uint16) {
	t := &m.trees[index]
	t.kept++ // So that the selection outlasts the loop.
	for place := 0; place < m.offset+m.count && t.selection.Next(&m.element); place++ {
		place = m.place(list, index, place)
	}
	m.forget(index)
}

// place keeps the current element if it belongs among the best, and returns its place, which is first or later.
func (m *Merge) place(list []byte, index uint16, first int) int {
	key := m.trees[index].key(list)
	place, rival := m.search(list, key, first)
	switch {
	case place == m.offset+m.count:
	case !rival:
		m.insert(place, index)
	case m.order(key, m.trees[m.entries[m.best[place]].tree].key(list)) < 0:
		m.replace(m.best[place], index)
	}
	return place
}

// search returns the place of the current element, which is first or later. If
// bkeys must be unique, it reports whether the element there has the same.
func (m *Merge) search(list, key []byte, first int) (place int, rival bool) {
	place, rival = slices.BinarySearchFunc(m.best[first:], m.element.Bkey, func(at uint16, bkey []byte) int {
		other := &m.entries[at]
		if order := m.order(other.element.Bkey, bkey); order != 0 || m.form == Unique {
			return order
		}
		return m.order(m.trees[other.tree].key(list), key)
	})
	return first + place, rival
}

// insert puts the current element at a place, displacing the worst if there is no room.
func (m *Merge) insert(place int, index uint16) {
	at := uint16(len(m.entries))
	if m.full() {
		at, m.best = m.best[len(m.best)-1], m.best[:len(m.best)-1]
		m.replace(at, index)
	} else {
		m.trees[index].kept++
		m.entries = append(m.entries, entry{m.element, index})
	}
	m.best = slices.Insert(m.best, place, at)
}

func (m *Merge) replace(at, index uint16) {
	m.trees[index].kept++
	m.forget(m.entries[at].tree)
	m.entries[at] = entry{m.element, index}
}

// forget notes that one element fewer is kept of a tree.
func (m *Merge) forget(index uint16) {
	t := &m.trees[index]
	t.kept--
	if t.kept == 0 && !t.remote {
		m.countSelection(t.selection, -1)
		t.selection.Release()
		t.selection = nil
	}
}
