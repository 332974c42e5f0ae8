package slab

import (
	"math/bits"
	"slices"
	"sync/atomic"
)

const (
	slotsPerPage = pageBytes / 8
	// overflowSlots lie behind a table's last home, so that probing never wraps.
	overflowSlots = 256
	// slotsPerMove is how much of the old table one step of a resize covers.
	slotsPerMove = 512
)

// index maps tags, which are the top bits of a hash, to chunks. It probes
// linearly and keeps its slots sorted by tag, which buys three things: a miss
// ends early, a tag is a cursor that survives any resize, and a resize is one
// pass in order that reads no item, and frees old pages as it fills new ones.
//
// A slot is a tag over a ref divided by chunkAlign, or 0.
type index struct {
	tagMask uint64
	// During a resize, next has the tags below split, and current the others.
	// The pointers are atomic only for Prefetch, which takes no lock.
	current, next atomic.Pointer[table]
	split         uint64
	_             cacheLinePad // The count changes with every new key.
	// maxCount is what the smaller of the tables can hold.
	count, maxCount int
	pages           int
	// bunched says that a chunk lies too far from its home for chance. Keys that are
	// stored or deleted in the order of a scan crowd one part of the table like that.
	bunched bool
	// Before a shrink, so many homes in a row have been found to fit, up to the tag surveyFrom.
	surveyedHomes, surveyFrom uint64
	// moreOverflow is how many slots new tables get beyond overflowSlots; see mergeLoners.
	moreOverflow int
}

// table is an array of slots in pages, of which it may lack some during a resize.
type table struct {
	homes uint64
	// size is the number of pages that the table was made with. lengthen may add more.
	size  int
	slots []*[slotsPerPage]uint64
	pages []page
	// Pages below freed have gone, and those from filled on have not come yet.
	freed, filled int
}

func newTable(pages, moreOverflow int) *table {
	return &table{
		homes: homesIn(pages, moreOverflow),
		size:  pages,
		slots: make([]*[slotsPerPage]uint64, pages),
		pages: make([]page, pages),
	}
}

func homesIn(pages, moreOverflow int) uint64 {
	return uint64(pages*slotsPerPage - overflowSlots - moreOverflow)
}

func (t *table) maxCount() int { return int(t.homes / 16 * 15) }

func (t *table) home(tag uint64) uint64 {
	home, _ := bits.Mul64(tag, t.homes)
	return home
}

func (t *table) slot(i uint64) *uint64 {
	slots := t.slots[i/slotsPerPage]
	if slots == nil { // Left to the compiler, this check would load the page's first line: a cache miss.
		panic("slab: a page of the index is missing")
	}
	return &slots[i%slotsPerPage]
}

// rest returns the slots from i to the end of its page.
func (t *table) rest(i uint64) []uint64 {
	slots := t.slots[i/slotsPerPage]
	if slots == nil { // As in slot.
		panic("slab: a page of the index is missing")
	}
	return slots[i%slotsPerPage:]
}

// probe is a place in a table.
type probe struct {
	table *table
	at    uint64
}

func (x *index) tableOf(tag uint64) *table {
	if tag < x.split {
		return x.next.Load()
	}
	return x.current.Load()
}

// seek returns the first slot that is empty or has at least this tag.
func (x *index) seek(tag uint64) probe {
	t := x.tableOf(tag)
	for i := t.home(tag); ; {
		for _, slot := range t.rest(i) {
			if slot-1 >= tag { // An empty slot wraps around.
				return probe{t, i}
			}
			i++
		}
	}
}

// match returns the chunk at p if it has the tag, or 0.
func (x *index) match(p probe, tag uint64) ref {
	if slot := *p.table.slot(p.at); slot&x.tagMask == tag {
		return x.refOf(slot)
	}
	return 0
}

func (x *index) refOf(slot uint64) ref { return ref(slot&^x.tagMask) * chunkAlign }

// placeOf returns the slot of a chunk that is in the index.
func (x *index) placeOf(tag uint64, r ref) probe {
	p := x.seek(tag)
	for found := x.match(p, tag); found != r; found = x.match(p, tag) {
		if found == 0 {
			panic("slab: an indexed chunk is missing from the index")
		}
		p.at++
	}
	return p
}

// replace points a slot at another chunk.
func (x *index) replace(p probe, r ref) {
	slot := p.table.slot(p.at)
	*slot = *slot&x.tagMask | uint64(r/chunkAlign)
}

// insert adds a chunk, or reports that the index is full, or that the run has reached its last page.
func (x *index) insert(tag uint64, r ref) bool { return x.insertAt(x.seek(tag), tag, r) }

// insertAt is insert at a place that seek has given, or behind other chunks with the same tag.
func (x *index) insertAt(p probe, tag uint64, r ref) bool {
	t, run := p.table, p.table.rest(p.at)
	inPage := slices.Index(run, 0)
	end := p.at + uint64(max(inPage, 0))
	for *t.slot(end) != 0 {
		end++
	}
	// Every run of slots must end in an empty one.
	if end+1 >= uint64(t.filled)*slotsPerPage || x.count > x.maxCount {
		return false
	}
	if far := uint64(overflowSlots + x.moreOverflow); end-t.home(tag) > far {
		x.bunched = x.bunched || p.at-t.home(tag) > far || end-t.home(*t.slot(end - 1)&x.tagMask) > far
	}
	if inPage >= 0 { // Few runs cross into the next page.
		copy(run[1:], run[:inPage])
		end = p.at
	}
	for ; end > p.at; end-- {
		*t.slot(end) = *t.slot(end - 1)
	}
	*t.slot(p.at) = tag | uint64(r/chunkAlign)
	x.count++
	return true
}

// remove closes the gap with the slots that were pushed past it.
func (x *index) remove(p probe) {
	t, i := p.table, p.at
	// The first loop is the quicker. The second goes on into the next page.
	run, mask, homes := t.rest(i), x.tagMask, t.homes
	for n := 1; n < len(run) && run[n] != 0; n++ {
		if home, _ := bits.Mul64(run[n]&mask, homes); home > i {
			break
		}
		run[n-1] = run[n]
		i++
	}
	for next := *t.slot(i + 1); next != 0 && t.home(next&x.tagMask) <= i; next = *t.slot(i + 1) {
		*t.slot(i) = next
		i++
	}
	*t.slot(i) = 0
	x.count--
}

// each visits, in order, the chunks whose tags lie from first to last. The
// index must not change meanwhile.
func (x *index) each(first, last uint64, visit func(tag uint64, r ref)) {
	if first < x.split && last >= x.split {
		x.each(first, x.split-1, visit)
		first = x.split
	}
	p := x.seek(first)
	for end := p.table.home(last); ; p.at++ {
		switch slot := *p.table.slot(p.at); {
		case slot == 0 && p.at >= end, slot&x.tagMask > last:
			return
		case slot != 0:
			visit(slot&x.tagMask, x.refOf(slot))
		}
	}
}

// appendSlots appends the slots whose tags lie from first to last, which must be in one table.
func (x *index) appendSlots(dst []uint64, first, last uint64) []uint64 {
	p, mask := x.seek(first), x.tagMask
	for end := p.table.home(last); ; {
		for _, slot := range p.table.rest(p.at) {
			if slot == 0 && p.at >= end || slot&mask > last {
				return dst
			}
			if slot != 0 {
				dst = append(dst, slot)
			}
			p.at++
		}
	}
}

// tagsHolding returns the width of a range of tags that has about count of total chunks.
func (x *index) tagsHolding(count, total int) uint64 {
	if count >= total {
		return x.tagMask
	}
	width, _ := bits.Div64(uint64(count), 0, uint64(total))
	return max(width&x.tagMask, -x.tagMask)
}

// rangeFrom returns the last tag of a range of that width, and the first tag
// after it, which is 0 past the end.
func (x *index) rangeFrom(first, width uint64) (last, after uint64) {
	after = first + width
	if after < first || width == x.tagMask {
		after = 0
	}
	return after - 1, after
}
