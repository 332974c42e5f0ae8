package slab

import (
	"math/bits"

	"github.com/quiver-cache/quiver/engine"
)

// class is a chunk size, numbered from 1. Each page is cut into chunks of one class.
//
// The broad classes come first, and statistics know only those. The close classes
// lie between them in size. Every class in use has a partly filled page, so a
// shard uses a close class only for a size that it has many items of.
type class uint8

const (
	// chunkAlign is enough for a small item. All other chunks need wideAlign.
	chunkAlign, wideAlign = 4, 8
	minChunkBytes         = 24
	// blockBytes is the largest chunk for ordinary use. Beyond it, the steps
	// between sizes that divide a page are too wide, so values are cut up.
	blockBytes = pageBytes / 8
	// maxNarrowBytes is the size above which all classes have wideAlign.
	maxNarrowBytes = 256

	blockPayload = blockBytes - fragmentBytes
	pagePayload  = pageBytes - fragmentBytes

	maxClasses = 160
)

// broadBytes is indexed by class. The sizes step by 8 bytes up to 160 and then by
// 5 to 10%, and each is stretched so that its page has next to nothing left over.
var broadBytes = [engine.Classes]int{
	0, minChunkBytes, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128, 136, 144, 152, 160,
	176, 192, 208, 224, 240, 264, 288, 312, 344, 368, 400, 440, 480, 528, 584, 640, 712, 776, 856, 936, 1024,
	1056, 1128, 1208, 1304, 1424, 1560, 1720, 1920, 2048, 2184, 2336, 2520, 2728, 2976, 3272, 3640, blockBytes,
	8192, 16384, pageBytes, // Only long keys and whole fragments need these.
}

// classPair is the broad class of a size, and its closest class, which may be the same.
type classPair struct{ broad, closest class }

// chunkBytes and chunksPerPage are indexed by class, and classesBySize by size / chunkAlign.
var chunkBytes, chunksPerPage, classesBySize = indexClasses()

func indexClasses() (sizes, perPage [maxClasses]int, bySize [pageBytes/chunkAlign + 1]classPair) {
	copy(sizes[:], broadBytes[:])
	broad, last := class(1), class(engine.Classes-1)
	for units := 1; units < len(bySize); units++ {
		size := max(units*chunkAlign, minChunkBytes)
		if size > sizes[broad] {
			broad++
		}
		if size > maxNarrowBytes {
			size = pageBytes / (pageBytes / alignWide(size)) &^ (wideAlign - 1)
		}
		closest := broad
		if size < sizes[broad] {
			if size != sizes[last] {
				last++
			}
			closest, sizes[last] = last, size
		}
		bySize[units] = classPair{broad, closest}
		perPage[broad], perPage[closest] = pageBytes/sizes[broad], pageBytes/sizes[closest]
	}
	return sizes, perPage, bySize
}

func alignWide(size int) int { return (size + wideAlign - 1) &^ (wideAlign - 1) }

func classesOf(size int) classPair { return classesBySize[uint(size+chunkAlign-1)/chunkAlign] }

// classOf returns a broad class.
func classOf(size int) class { return classesOf(size).broad }

func (s *shape) classes() classPair {
	if s.kind == kindSmall {
		return classesOf(s.size)
	}
	return classesOf(alignWide(s.size))
}

// closestClass returns the best class for an item's first chunk, which may be in another.
func (a *arena) closestClass(item ref) class {
	if h := a.header(item); h.small() {
		return classesOf(h.smallItemBytes()).closest
	}
	key, keyLen := a.keyAt(item)
	return classesOf(alignWide(int(key-item) + keyLen + int(a.large(item).inlineLen))).closest
}

// classOfSmall returns the class of a small item's chunk. It reads the page's
// description, which may be a cache miss, only if either class is possible.
func (s *shard) classOfSmall(item ref, size int) class {
	switch pair := classesOf(size); {
	case pair.closest == pair.broad || s.classes[pair.closest].pages == 0:
		return pair.broad
	case s.classes[pair.broad].pages == 0:
		return pair.closest
	default:
		return s.info[item.page()].class
	}
}

// classFor chooses the closest class if the shard's items of that size would save a page by it.
func (s *shard) classFor(pair classPair) class {
	if s.demand[pair.closest]*int64(chunkBytes[pair.broad]-chunkBytes[pair.closest]) >= pageBytes {
		return pair.closest
	}
	return pair.broad
}

// freeClassFor returns one of the two that has a free chunk, or 0.
func (s *shard) freeClassFor(pair classPair) class {
	for _, c := range [...]class{pair.closest, pair.broad} {
		if s.hasFree(c) {
			return c
		}
	}
	return 0
}

// classSet has a bit for each class.
type classSet [(maxClasses + 63) / 64]uint64

func (set *classSet) add(c class)    { set[c/64] |= 1 << (c % 64) }
func (set *classSet) remove(c class) { set[c/64] &^= 1 << (c % 64) }

// first returns the lowest class in the set, or 0.
func (set *classSet) first() class {
	for i, word := range set {
		if word != 0 {
			return class(i*64 + bits.TrailingZeros64(word))
		}
	}
	return 0
}

// noteLooseClasses puts every class with a page's worth of free chunks into looseClasses.
func (s *shard) noteLooseClasses() {
	for c := range s.classes {
		if pages := &s.classes[c]; pages.open != 0 && pages.free >= chunksPerPage[c] {
			s.looseClasses.add(class(c))
		}
	}
}
