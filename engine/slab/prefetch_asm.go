//go:build amd64 || arm64

package slab

// prefetchTwo starts loading the cache lines at two addresses, which need not be valid.
func prefetchTwo(first, second uintptr)

// prefetchThree does the same for three lines in a row.
func prefetchThree(address uintptr)

// prefetchRange does the same for the lines of size bytes.
func prefetchRange(address uintptr, size int)
