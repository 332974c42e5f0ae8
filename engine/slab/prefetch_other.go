//go:build !amd64 && !arm64

package slab

func prefetchTwo(_, _ uintptr)   {}
func prefetchThree(uintptr)      {}
func prefetchRange(uintptr, int) {}
