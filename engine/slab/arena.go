package slab

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const (
	pageShift = 15
	pageBytes = 1 << pageShift
	// pageCostBytes is what a page takes of the memory limit.
	pageCostBytes = pageBytes + int64(pageInfoBytes)
)

// page is the number of a page of the arena.
type page uint32

func (p page) start() ref { return ref(p) << pageShift }
func (r ref) page() page  { return page(r >> pageShift) }

// arena is one range of addresses that never moves. It is reserved larger than
// the limit, so that the limit can be raised, and opened only as far as that.
type arena struct {
	memory     []byte
	infoMemory []byte
	info       []pageInfo
}

func (a *arena) reserve(limitBytes int64) error {
	var err error
	// A cap on the address space may leave room for the limit and no more.
	for _, size := range []int64{min(max(limitBytes, growthRoom(limitBytes)), maxMemoryBytes), limitBytes} {
		pages := int(size+pageBytes-1) / pageBytes
		if a.memory, err = reserveMemory(pages * pageBytes); err != nil {
			continue
		}
		if a.infoMemory, err = reserveMemory(pages * pageInfoBytes); err == nil {
			a.info = sliceAt[pageInfo](a.infoMemory, 0, pages)
			return nil
		}
		err = errors.Join(err, unreserveMemory(a.memory))
	}
	return fmt.Errorf("cannot reserve %d MiB of memory: %w", limitBytes>>20, err)
}

// capacity returns the highest limit that the arena can serve.
func (a *arena) capacity() int64 { return int64(len(a.memory)) }

// open makes the pages up to last usable.
func (a *arena) open(last page) error {
	pages := int(last) + 1
	if err := errors.Join(openMemory(a.memory[:pages*pageBytes]), openMemory(a.infoMemory[:pages*pageInfoBytes])); err != nil {
		return fmt.Errorf("cannot have %d MiB of memory: %w", pages*pageBytes>>20, err)
	}
	return nil
}

// useHugePages saves most misses of the translation cache. They are turned off
// while memory is given back, or the kernel would fill the holes again.
func (a *arena) useHugePages(on bool) {
	advice := unix.MADV_NOHUGEPAGE
	if on {
		advice = unix.MADV_HUGEPAGE
	}
	advise(a.memory, advice)
}

// giveBack returns a page's memory to the system, if that can be done without its neighbour's.
func (a *arena) giveBack(p page) {
	if os.Getpagesize() <= pageBytes {
		advise(a.bytes(p.start(), pageBytes), unix.MADV_DONTNEED)
	}
}

func (a *arena) Close() error {
	memory, infoMemory := a.memory, a.infoMemory
	*a = (arena{})
	if memory == nil {
		return nil
	}
	return errors.Join(unreserveMemory(memory), unreserveMemory(infoMemory))
}
