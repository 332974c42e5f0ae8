//go:build race

package slab

// The race detector sees only Go's memory, so under it the arena is made of that,
// freed chunks are poisoned, and nothing is read without its lock.
const underRaceDetector = true

func growthRoom(limitBytes int64) int64 { return max(2*limitBytes, 32<<20) }

func reserveMemory(size int) ([]byte, error) { return make([]byte, size), nil }
func openMemory([]byte) error                { return nil }
func unreserveMemory([]byte) error           { return nil }
func advise([]byte, int)                     {}
