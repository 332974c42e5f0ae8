package server

import (
	"math"
	"runtime/debug"

	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/config"
)

// What the Go heap must hold besides the larger buffers. docs/sizing.md gives the sum.
const (
	heapBaseBytes          = 32 << 20
	heapPerConnectionBytes = 128 << 10
	heapPerTLSBytes        = 96 << 10
)

// HeapBytes is what the process needs beside the cache when all its connections are busy.
func HeapBytes(cfg *config.Config, connections int) int64 {
	each := int64(heapPerConnectionBytes)
	if cfg.TLS.Enabled {
		each += heapPerTLSBytes
	}
	return heapBaseBytes + cfg.BufferBytes + int64(connections)*each
}

// heapLimiter returns a function that holds the collector to HeapBytes. Left
// alone, it would let garbage double what the buffers' limits allow.
func heapLimiter(cfg *config.Config) func(connections int) {
	// GOMEMLIMIT is the operator's choice, and some engines keep their items on the heap.
	if debug.SetMemoryLimit(-1) != math.MaxInt64 || engines.ByName[cfg.Engine].OnHeap {
		return nil
	}
	return func(connections int) { debug.SetMemoryLimit(HeapBytes(cfg, connections)) }
}
