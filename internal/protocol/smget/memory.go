package smget

import (
	"math/bits"
	"reflect"

	"github.com/quiver-cache/quiver/engine"
)

const (
	indexBytes = 2
	// selectionBytes is about what an engine spends on a selection of a few leaves.
	selectionBytes = 256
)

var (
	// A tree may also be unread, missed or cut.
	bytesPerTree    = int(reflect.TypeFor[tree]().Size()+reflect.TypeFor[cut]().Size()) + 2*indexBytes
	bytesPerElement = int(reflect.TypeFor[entry]().Size()) + indexBytes
)

// Bytes returns the memory that the merge will hold if it is started on so many
// trees for so many elements. That includes what it keeps from earlier ones.
func (m *Merge) Bytes(trees, elements int) int {
	selections := min(trees, elements)
	trees, elements = max(trees, cap(m.trees)), max(elements, cap(m.entries))
	return trees*bytesPerTree + slotsFor(trees)*indexBytes + elements*bytesPerElement + selections*selectionBytes
}

// Bytes is [Merge.Bytes] for a merge that keeps nothing from earlier ones.
func Bytes(trees, elements int) int { return new(Merge).Bytes(trees, elements) }

// Held returns how much of the cache the merge's selections pin, and how much
// more of the heap they take than Bytes allows for.
func (m *Merge) Held() (pinned, heap int) { return m.pinnedBytes, m.excessBytes }

// countSelection adds a selection to what the merge holds or, with a sign of -1, takes it off.
func (m *Merge) countSelection(selection engine.Selection, sign int) {
	m.pinnedBytes += sign * selection.PinnedBytes()
	m.excessBytes += sign * max(selection.HeapBytes()-selectionBytes, 0)
}

// makeRoom allocates all that a merge can need, so that no append outgrows Bytes.
func (m *Merge) makeRoom(trees, elements int) {
	if trees > cap(m.trees) {
		m.trees, m.cuts = make([]tree, 0, trees), make([]cut, 0, trees)
		m.unread, m.missed, m.seen = make([]uint16, 0, trees), make([]uint16, 0, trees), make([]uint16, 0, slotsFor(trees))
	}
	if elements > cap(m.entries) {
		m.entries, m.best = make([]entry, 0, elements), make([]uint16, 0, elements)
	}
}

// slotsFor keeps the set of seen trees under half full.
func slotsFor(trees int) int { return 2 << bits.Len(uint(trees)) }
