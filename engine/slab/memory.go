//go:build !race

package slab

import "golang.org/x/sys/unix"

const underRaceDetector = false

// growthRoom is how far the limit may be raised: to the machine's memory.
func growthRoom(int64) int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // Without an answer there is no room.
	return int64(info.Totalram) * int64(info.Unit)
}

// reserveMemory takes addresses only, which count against no commit limit.
func reserveMemory(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
}

func openMemory(memory []byte) error { return unix.Mprotect(memory, unix.PROT_READ|unix.PROT_WRITE) }

func unreserveMemory(memory []byte) error { return unix.Munmap(memory) }

// advise ignores failure: a kernel may lack huge pages, and locked memory cannot be given back.
func advise(memory []byte, advice int) { _ = unix.Madvise(memory, advice) }
