package slab

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"sort"
)

// place is an element's leaf and its index there.
type place struct {
	leaf  ref
	index int
}

// placeAt finds the element of a rank. The rank after the last gives the end of
// the last leaf. The tree must not be empty.
func (a *arena) placeAt(root ref, rank int) place {
	r := root
	for a.word(r).kind() == kindInner {
		n, i := a.inner(r), 0
		for last := n.count() - 1; i < last && rank >= int(n.sizes[i]); i++ {
			rank -= int(n.sizes[i])
		}
		r = n.children[i]
	}
	return place{r, rank}
}

func (a *arena) entryAt(root ref, rank int) packed {
	p := a.placeAt(root, rank)
	return a.leaf(p.leaf).at(p.index)
}

// keyHead returns the first 8 bytes of a key as a number that sorts like them.
func keyHead(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// reach is a leaf, with the rank of its first element.
type reach struct {
	leaf ref
	rank int
}

// rankOf counts the elements whose key is below key or, if inclusive, not above it.
func (a *arena) rankOf(c *collection, key []byte, inclusive bool) int {
	if c.root == 0 {
		return 0
	}
	at := a.descend(c, key, inclusive)
	return at.rank + a.leaf(at.leaf).rankOf(key, c.hex, inclusive)
}

// ranksOf returns the ranks of the keys from low to high, both included.
func (a *arena) ranksOf(c *collection, low, high []byte) (first, end int) {
	if c.root == 0 {
		return 0, 0
	}
	at := a.descend(c, low, false)
	e := a.leaf(at.leaf)
	first = at.rank + e.rankOf(low, c.hex, false)
	if n := e.rankOf(high, c.hex, true); n < len(e.ends) { // A short range mostly ends in the same leaf.
		return first, at.rank + n
	}
	return first, a.rankOf(c, high, true)
}

// descend finds the leaf in which rankOf ends, and starts fetching all of it: the
// search there would miss the cache several times in turn, and its caller again.
func (a *arena) descend(c *collection, key []byte, inclusive bool) reach {
	head, at, size := keyHead(key), reach{leaf: c.root}, c.size
	for {
		if size <= maxEntries { // Most likely a leaf. Its size is guessed, so as not to wait for its word.
			prefetchRange(a.address(at.leaf), int(min(int64(size)*c.elementBytes/int64(max(c.size, 1))+int64(nodeBytes), maxLeafBytes)))
		}
		if a.word(at.leaf).kind() != kindInner {
			return at
		}
		n := a.inner(at.leaf)
		i := n.childBefore(head)
		if (c.hex || inclusive) && i+1 < n.count() && n.firsts[i+1] == head {
			i = a.childAmongEqualHeads(n, i, key, inclusive)
		}
		for _, before := range n.sizes[:i] {
			at.rank += int(before)
		}
		at.leaf, size = n.children[i], n.sizes[i]
	}
}

// childBefore returns the last child that begins below head, or the first. Like
// rankOfNumber it selects instead of branching.
func (n *inner) childBefore(head uint64) int {
	i := 0
	for left := n.count(); left > 1; left -= left / 2 {
		_, less := bits.Sub64(n.firsts[i+left/2], head, 0)
		i += left / 2 & -int(less)
	}
	return i
}

// childAmongEqualHeads goes on from child i, after which come some that begin as key does.
func (a *arena) childAmongEqualHeads(n *inner, i int, key []byte, inclusive bool) int {
	return i + sort.Search(n.count()-i-1, func(j int) bool {
		return n.firsts[i+1+j] > n.firsts[i+1] || !precedes(a.entryAt(n.children[i+1+j], 0).key(), key, inclusive)
	})
}

func (e entries) rankOf(key []byte, hex, inclusive bool) int {
	head := keyHead(key)
	if len(key) == 8 && !hex {
		return e.rankOfNumber(head, inclusive)
	}
	low, high := 0, len(e.ends)
	for low < high {
		middle := int(uint(low+high) / 2)
		other := e.at(middle).key()
		if otherHead := keyHead(other); otherHead < head || otherHead == head && precedes(other, key, inclusive) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// rankOfNumber searches a leaf whose keys are numbers. It selects where the
// search above branches, since no processor can predict those branches.
func (e entries) rankOfNumber(number uint64, inclusive bool) int {
	if inclusive {
		if number++; number == 0 {
			return len(e.ends)
		}
	}
	numberAfter := func(end uint16) uint64 { return binary.BigEndian.Uint64(e.data[int(end)+entryHeaderBytes:]) }
	if numberAfter(0) >= number {
		return 0
	}
	below := 0
	for left := len(e.ends); left > 1; left -= left / 2 {
		_, less := bits.Sub64(numberAfter(e.ends[below+left/2-1]), number, 0)
		below += left / 2 & -int(less)
	}
	return below + 1
}

func precedes(a, b []byte, inclusive bool) bool {
	order := bytes.Compare(a, b)
	return order < 0 || order == 0 && inclusive
}
