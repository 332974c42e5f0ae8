// Package smget merges a range of many b+trees, for bop smget.
//
// Each tree is read once, and only the best offset+count elements so far are
// kept. The worst of those narrows the range of the trees that follow, and a
// tree's selection is released when its last element is displaced. Trees are
// read in random order: in the order given, each might displace all that came
// before, whereas this way about (offset+count) × ln(trees) elements are ever kept.
// The result does not depend on the order.
//
// # Ownership
//
// A Merge holds selections from Start until Release, and belongs to one worker.
// It knows keys only by their place in the request's list. That list may move in
// memory, so each method that needs it is given it again.
package smget

import (
	"bytes"
	"hash/maphash"
	"math/rand/v2"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
)

// The limits of one merge. Both fit the 16 bits of an index.
const (
	MaxTrees    = 10000
	MaxElements = 2000
)

// treesPerStep is how many keys are prefetched together, and read in one step.
const treesPerStep = 32

// Form is the variant of the command.
type Form uint8

const (
	// Old stops or fails where a tree has been trimmed.
	Old Form = iota
	// Duplicate and Unique report trimmed trees and go on. Unique keeps only the
	// first element of each bkey.
	Duplicate
	Unique
)

// NamedTwice is the failure of a tree that came earlier in the list too.
const NamedTwice = engine.BadValue

// tree is one key of the request.
type tree struct {
	// selection is held while kept is not zero.
	selection engine.Selection
	keyStart  uint32
	flags     uint32
	keyBytes  uint16
	kept      uint16
	// missed is why the tree takes no part, or OK.
	missed engine.Status
	// remote says that another node reads the tree, by this route.
	remote bool
	route  int32
}

func (t *tree) key(list []byte) []byte { return list[t.keyStart:][:t.keyBytes] }

// cut is a tree whose trimmed region holds the end of the range.
type cut struct {
	edge engine.Bkey
	tree uint16
}

// Merge is one smget. The zero value is ready for Start, as is one that has been released.
type Merge struct {
	form          Form
	from, to      engine.Bkey
	filter        *engine.Filter
	offset, count int
	downwards     bool

	trees []tree
	// unread has the trees that are still to be read, from its end.
	unread []uint16
	// seen is a hash set of the trees that were found, each as its index plus one.
	seen []uint16

	// best has indexes of entries, in the order of the reply.
	best    []uint16
	entries []entry

	missed []uint16
	cuts   []cut
	// stop is the last bkey that the old form may return, if any tree is cut.
	stop engine.Bkey

	// failure is that of the tree failedAt, the earliest in the list so far.
	failure  engine.Status
	failedAt int

	// pinnedBytes and excessBytes are sums over the selections that are held.
	pinnedBytes, excessBytes int

	// These would escape through the engine's interface if they were locals.
	req     engine.CollectionRequest
	result  engine.CollectionResult
	element engine.Element
	keys    [treesPerStep][]byte
}

// Start begins to merge what req would read from each tree. The list has at most
// MaxTrees keys, and req.Offset+req.Count is 1 to MaxElements. The request's
// filter must last until Release.
func (m *Merge) Start(req *engine.CollectionRequest, form Form, list []byte, separator byte) {
	m.form, m.from, m.to, m.filter, m.offset, m.count = form, req.From, req.To, req.Filter, req.Offset, req.Count
	m.downwards = bytes.Compare(m.from.Bytes(), m.to.Bytes()) > 0
	m.makeRoom(bytes.Count(list, []byte{separator})+1, m.offset+m.count)
	for start := 0; start < len(list); {
		length := bytes.IndexByte(list[start:], separator)
		if length < 0 {
			length = len(list) - start
		}
		m.unread = append(m.unread, uint16(len(m.trees)))
		m.trees = append(m.trees, tree{keyStart: uint32(start), keyBytes: uint16(length)})
		start += length + 1
	}
	rand.Shuffle(len(m.unread), func(i, j int) { m.unread[i], m.unread[j] = m.unread[j], m.unread[i] })
	m.seen = m.seen[:slotsFor(len(m.trees))]
	clear(m.seen)
	m.failedAt = len(m.trees)
}

// Step reads a few trees, and fewer if that spends the session's turn. It
// reports whether the merge is complete.
func (m *Merge) Step(client *cache.Client, list []byte) (done bool) {
	keys := m.keys[:min(len(m.unread), treesPerStep)]
	for i := range keys {
		keys[i] = m.trees[m.unread[len(m.unread)-1-i]].key(list)
	}
	client.Prefetch(keys)
	for range keys {
		last := len(m.unread) - 1
		index := m.unread[last]
		m.unread = m.unread[:last]
		if int(index) < m.failedAt {
			m.examine(client, list, index)
		}
		if client.StepsLeft() <= 0 {
			break
		}
	}
	if len(m.unread) > 0 {
		return false
	}
	m.conclude()
	return true
}

// Release gives back every selection.
func (m *Merge) Release() {
	for _, at := range m.best {
		m.forget(m.entries[at].tree)
	}
	clear(m.entries)
	*m = Merge{
		trees: m.trees[:0], unread: m.unread[:0], seen: m.seen[:0],
		best: m.best[:0], entries: m.entries[:0], missed: m.missed[:0], cuts: m.cuts[:0],
	}
}

// examine reads one tree.
func (m *Merge) examine(client *cache.Client, list []byte, index uint16) {
	t, result := &m.trees[index], &m.result
	end := m.narrowedEnd()
	status := m.read(client, t.key(list), &m.from, &end, m.offset+m.count)
	switch {
	case status == engine.NotFound || status == engine.Unreadable:
		m.miss(index, status)
		return
	case status == cache.Elsewhere: // This comes before any other failure.
		m.failure, m.failedAt = status, -1
		return
	case status != engine.OK && status != engine.NoElement && status != engine.OutOfRange:
		m.fail(index, status)
		return
	case result.FromTrimmed:
		m.discard()
		if m.form == Old {
			m.fail(index, engine.OutOfRange)
		} else {
			m.miss(index, engine.OutOfRange)
		}
		return
	}
	m.noteFound(list, index)
	if result.Elements != nil {
		t.selection, t.flags = result.Elements, result.Flags
		m.countSelection(t.selection, 1)
		m.admit(list, index)
	}
	// If the narrowed range stops short of the trimmed region, so will the reply.
	// Only a filter in the old form makes such a tree matter.
	switch {
	case m.form == Old && m.filter != nil && (result.ToTrimmed || end != m.to):
		m.stopAtLastMatch(client, t.key(list), index)
	case result.ToTrimmed && m.form == Old:
		m.stopAt(result.Edge.Bytes())
	case result.ToTrimmed:
		m.cuts = append(m.cuts, cut{edge: result.Edge, tree: index})
	}
}

// narrowedEnd returns the last bkey that could still be in the reply.
func (m *Merge) narrowedEnd() engine.Bkey {
	end := m.to
	if m.full() {
		end = engine.BkeyOf(m.bkeyAt(len(m.best)-1), m.to.Hex())
	}
	if !m.stop.IsZero() && m.order(m.stop.Bytes(), end.Bytes()) < 0 {
		end = m.stop
	}
	return end
}

func (m *Merge) read(client *cache.Client, key []byte, from, to *engine.Bkey, count int) engine.Status {
	req := &m.req
	req.Key, req.Type, req.Op = key, engine.BTree, engine.OpRead
	req.From, req.To, req.Filter, req.Count = *from, *to, m.filter, count
	return client.ReadTree(req, &m.result)
}

// discard releases what the last read selected.
func (m *Merge) discard() {
	if m.result.Elements != nil {
		m.result.Elements.Release()
	}
}

// stopAtLastMatch applies the old form's rules to a filtered tree that may be
// cut, by reading it from the far end of the range.
func (m *Merge) stopAtLastMatch(client *cache.Client, key []byte, index uint16) {
	m.read(client, key, &m.to, &m.to, 1)
	m.discard()
	if !m.result.FromTrimmed {
		return
	}
	if m.read(client, key, &m.to, &m.from, 1) == engine.OK && m.result.Elements.Next(&m.element) {
		m.stopAt(m.element.Bkey)
	} else {
		m.fail(index, engine.OutOfRange)
	}
	m.discard()
}

func (m *Merge) stopAt(bkey []byte) {
	if m.stop.IsZero() || m.order(bkey, m.stop.Bytes()) < 0 {
		m.stop = engine.BkeyOf(bkey, m.to.Hex())
	}
}

func (m *Merge) miss(index uint16, cause engine.Status) {
	m.trees[index].missed, m.missed = cause, append(m.missed, index)
}

func (m *Merge) fail(index uint16, status engine.Status) {
	if int(index) < m.failedAt {
		m.failure, m.failedAt = status, int(index)
	}
}

var seed = maphash.MakeSeed()

// noteFound adds a tree to those that were found. If it is there already, the
// later of the two in the list fails.
func (m *Merge) noteFound(list []byte, index uint16) {
	key, mask := m.trees[index].key(list), uint64(len(m.seen)-1)
	slot := maphash.Bytes(seed, key) & mask
	for ; m.seen[slot] != 0; slot = (slot + 1) & mask {
		if other := m.seen[slot] - 1; bytes.Equal(key, m.trees[other].key(list)) {
			m.fail(max(index, other), NamedTwice)
			index = min(index, other)
			break
		}
	}
	m.seen[slot] = index + 1
}

// order compares two bkeys, or two keys, in the direction of the range.
func (m *Merge) order(a, b []byte) int {
	if m.downwards {
		return bytes.Compare(b, a)
	}
	return bytes.Compare(a, b)
}
