package workload

import (
	"fmt"
	"math/rand/v2"
)

const (
	// CollectionElements is the size of every collection, and Arcus's default capacity.
	CollectionElements = 4000
	// ElementBytes is the usual size of an element.
	ElementBytes = 32

	// firstCollection keeps collections' keys apart from items' keys.
	firstCollection = 10_000 * MaxKeys
)

// A Collection is a type of collection and an order in which to fill it.
type Collection struct {
	Name     string
	insert   string
	place    func(element int) string // What stands between the key and the length.
	shuffled bool
}

// Collections are those whose memory is measured.
var Collections = []Collection{
	{Name: "list", insert: "lop insert", place: func(int) string { return " -1" }},
	{Name: "set", insert: "sop insert", place: func(int) string { return "" }},
	{Name: "map", insert: "mop insert", place: func(n int) string { return fmt.Sprintf(" %08d", n) }},
	{Name: "b+tree in order", insert: "bop insert", place: bkeyWord},
	{Name: "b+tree shuffled", insert: "bop insert", place: bkeyWord, shuffled: true},
}

func bkeyWord(n int) string { return fmt.Sprintf(" %d", n) }

// Store returns a source that fills count collections, an element of each in turn.
func (c Collection) Store(count int) Source {
	order := rand.New(rand.NewPCG(2, 0)).Perm(CollectionElements)
	return noreplyStores(count*CollectionElements, func(e *Exchange, n int) {
		element := n / count
		if c.shuffled {
			element = order[element]
		}
		e.write(c.insert)
		e.writeKey(firstCollection + n%count)
		e.write(c.place(element))
		e.writeData(value(element, ElementBytes), " create 0 0 0 noreply")
	})
}

// CheckCollections returns a source that requires count collections to be full.
func CheckCollections(count int) Source {
	done := 0
	return func(e *Exchange) bool {
		if done == count {
			return false
		}
		e.write("getattr")
		e.writeKey(firstCollection + done)
		e.write(" count\r\n")
		e.expect(closing, fmt.Sprintf("ATTR count=%d\r\nEND\r\n", CollectionElements))
		done++
		return true
	}
}

// fillTrees gives all trees the same elements, and each its number as its flags.
func (s Spec) fillTrees() Source {
	return noreplyStores(s.Keys*CollectionElements, func(e *Exchange, n int) {
		tree, bkey := n%s.Keys, n/s.Keys
		e.write("bop upsert")
		e.writeKey(firstCollection + tree)
		e.writeInt(bkey)
		e.writeData(value(bkey, s.Sizes.Of(bkey)), fmt.Sprintf(" create %d 0 0 noreply", tree))
	})
}

// treeMix renders a whole tree's reply once, so that a range is checked in one comparison.
func (s Spec) treeMix(random *rand.Rand, trees *picker) Source {
	var lines []byte
	starts := make([]int, CollectionElements+1)
	for bkey := range CollectionElements {
		size := s.Sizes.Of(bkey)
		lines = fmt.Appendf(lines, "%d %d %s\r\n", bkey, size, value(bkey, size))
		starts[bkey+1] = len(lines)
	}
	return func(e *Exchange) bool {
		tree, from := trees.next(), random.IntN(CollectionElements-s.KeysPerGet+1)
		if random.IntN(100) < s.SetPercent {
			e.write("bop upsert")
			e.writeKey(firstCollection + tree)
			e.writeInt(from)
			e.writeData(value(from, s.Sizes.Of(from)), "")
			e.expect(closing, "REPLACED\r\n")
			return true
		}
		e.write("bop get")
		e.writeKey(firstCollection + tree)
		e.writeInt(from)
		e.Out = appendInt(append(e.Out, ".."...), from+s.KeysPerGet-1)
		e.write("\r\n")
		p := e.expect(item, "VALUE ")
		head := appendInt(append(appendInt(p.head[:p.headLen], tree), ' '), s.KeysPerGet)
		p.headLen = uint8(len(append(head, "\r\n"...)))
		p.body = lines[starts[from] : starts[from+s.KeysPerGet]-2]
		e.expect(closing, "END\r\n")
		return true
	}
}
