package slab

import "github.com/quiver-cache/quiver/engine"

// class is a chunk size, numbered from 1. Each page is cut into chunks of one class.
type class uint8

const (
	chunkAlign    = 8
	minChunkBytes = 24
	// blockBytes is the largest chunk for ordinary use. Beyond it, the steps
	// between sizes that divide a page are too wide, so values are cut up.
	blockBytes = pageBytes / 8

	blockPayload = blockBytes - fragmentBytes
	pagePayload  = pageBytes - fragmentBytes
)

// chunkBytes and chunksPerPage are indexed by class, and classBySize by size / chunkAlign.
var chunkBytes, chunksPerPage, classBySize = makeClasses()

// makeClasses steps by 8 bytes up to 128 and then by about 10%, and stretches
// each size so that its page has nothing left over.
func makeClasses() (sizes, perPage [engine.Classes]int, bySize [pageBytes/chunkAlign + 1]class) {
	last := class(0)
	for size := minChunkBytes; size <= pageBytes; size += max(size/10&^(chunkAlign-1), chunkAlign) {
		if size > blockBytes && sizes[last] >= blockBytes {
			size = 2 * sizes[last] // Only long keys need these.
		}
		size = pageBytes / (pageBytes / size) &^ (chunkAlign - 1)
		for units := sizes[last]/chunkAlign + 1; units <= size/chunkAlign; units++ {
			bySize[units] = last + 1
		}
		last++
		sizes[last], perPage[last] = size, pageBytes/size
	}
	return sizes, perPage, bySize
}

func classOf(size int) class { return classBySize[uint(size+chunkAlign-1)/chunkAlign] }
