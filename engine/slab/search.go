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

// reach is a leaf, and what the inner nodes tell of it.
type reach struct {
	leaf ref
	// rank is that of its first element.
	rank, size int
	// The heads of its keys lie from first up to next, which is 0 if that is unknown.
	first, next uint64
}

// guessMargin is by how many entries a guess may be off and still save the search.
const guessMargin = 2

// around returns the entries among which a number belongs, if the leaf's keys are evenly spread.
func (at *reach) around(number uint64) (first, end int) {
	if at.next <= at.first {
		return 0, at.size
	}
	offset := min(max(number, at.first), at.next) - at.first
	guess := int(float64(offset) * float64(at.size) / float64(at.next-at.first))
	return max(guess-guessMargin, 0), min(guess+guessMargin+1, at.size)
}

// rankOf counts the elements whose key is below key or, if inclusive, not above it.
func (a *arena) rankOf(c *collection, key []byte, inclusive bool) int {
	if c.root == 0 {
		return 0
	}
	var at reach
	a.descend(c, key, inclusive, &at, keyHead(key), keyHead(key))
	return at.rank + a.leaf(at.leaf).rankOf(c, key, inclusive, &at)
}

// ranksOf returns the ranks of the keys from low to high, both included.
func (a *arena) ranksOf(c *collection, low, high []byte) (first, end int) {
	if c.root == 0 {
		return 0, 0
	}
	var at reach
	from, to := keyHead(low), keyHead(high)
	a.descend(c, low, false, &at, from, to)
	e := a.leaf(at.leaf)
	first = at.rank + e.rankOf(c, low, false, &at)
	if at.next == 0 || to < at.next { // A short range mostly ends in the same leaf.
		if n := e.rankOf(c, high, true, &at); n < len(e.ends) {
			return first, at.rank + n
		}
	}
	a.descend(c, high, true, &at, from, to)
	return first, at.rank + a.leaf(at.leaf).rankOf(c, high, true, &at)
}

// descend finds the leaf in which rankOf ends, and starts fetching its entries with heads from
// one to another: the search would miss the cache several times in turn, and its caller again.
func (a *arena) descend(c *collection, key []byte, inclusive bool, at *reach, from, to uint64) {
	head := keyHead(key)
	*at = reach{leaf: c.root, size: int(c.size)}
	for {
		if at.size <= maxEntries { // Most likely a leaf. Reading its word to be sure would miss the cache.
			a.prefetchLeaf(c, at, from, to)
		}
		if a.word(at.leaf).kind() != kindInner {
			return
		}
		n := a.inner(at.leaf)
		i := n.childBefore(head)
		if (c.hex || inclusive) && i+1 < n.count() && n.firsts[i+1] == head {
			i = a.childAmongEqualHeads(n, i, key, inclusive)
		}
		for _, before := range n.sizes[:i] {
			at.rank += int(before)
		}
		at.leaf, at.size = n.children[i], int(n.sizes[i])
		at.first = n.firsts[i]
		if i+1 < n.count() && isNumber(c, key) {
			at.next = n.firsts[i+1]
		}
	}
}

// prefetchLeaf guesses where entries lie from their average size.
func (a *arena) prefetchLeaf(c *collection, at *reach, from, to uint64) {
	first, _ := at.around(from)
	_, end := at.around(to)
	entryBytes := min(int(c.elementBytes/int64(max(c.size, 1))), maxLeafBytes/max(at.size, 1)) - endBytes
	prefetchThree(a.address(at.leaf))
	prefetchRange(a.address(at.leaf)+uintptr(nodeBytes+at.size*endBytes+first*entryBytes), (end-first)*entryBytes)
}

func isNumber(c *collection, key []byte) bool { return len(key) == 8 && !c.hex }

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

func (e entries) rankOf(c *collection, key []byte, inclusive bool, at *reach) int {
	head := keyHead(key)
	if isNumber(c, key) {
		return e.rankOfNumber(head, inclusive, at)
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
func (e entries) rankOfNumber(number uint64, inclusive bool, at *reach) int {
	if inclusive {
		number++
		if number == 0 {
			return len(e.ends)
		}
	}
	numberAfter := func(end uint16) uint64 { return binary.BigEndian.Uint64(e.data[int(end)+entryHeaderBytes:]) }
	below, end := at.around(number)
	if below > 0 && numberAfter(e.ends[below-1]) >= number {
		below, end = 0, below
	} else if end < len(e.ends) && numberAfter(e.ends[end-1]) < number {
		below, end = end, len(e.ends)
	}
	if below == 0 && numberAfter(0) >= number {
		return 0
	}
	for left := end - below; left > 1; left -= left / 2 {
		_, less := bits.Sub64(numberAfter(e.ends[below+left/2-1]), number, 0)
		below += left / 2 & -int(less)
	}
	return below + 1
}

func precedes(a, b []byte, inclusive bool) bool {
	order := bytes.Compare(a, b)
	return order < 0 || order == 0 && inclusive
}
