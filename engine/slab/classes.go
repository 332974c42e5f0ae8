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

// chunkBytes is indexed by class. The sizes step by 8 bytes up to 160 and then by
// 5 to 10%, and each is stretched so that its page has next to nothing left over.
var chunkBytes = [engine.Classes]int{
	0, minChunkBytes, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128, 136, 144, 152, 160,
	176, 192, 208, 224, 240, 264, 288, 312, 344, 368, 400, 440, 480, 528, 584, 640, 712, 776, 856, 936, 1024,
	1056, 1128, 1208, 1304, 1424, 1560, 1720, 1920, 2048, 2184, 2336, 2520, 2728, 2976, 3272, 3640, blockBytes,
	8192, 16384, pageBytes, // Only long keys and whole fragments need these.
}

// chunksPerPage is indexed by class, and classBySize by size / chunkAlign.
var chunksPerPage, classBySize = indexClasses()

func indexClasses() (perPage [engine.Classes]int, bySize [pageBytes/chunkAlign + 1]class) {
	for c := class(1); chunkBytes[c-1] < pageBytes; c++ {
		perPage[c] = pageBytes / chunkBytes[c]
		for units := chunkBytes[c-1]/chunkAlign + 1; units <= chunkBytes[c]/chunkAlign; units++ {
			bySize[units] = c
		}
	}
	return perPage, bySize
}

func classOf(size int) class { return classBySize[uint(size+chunkAlign-1)/chunkAlign] }
