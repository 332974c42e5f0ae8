package slab

import (
	"encoding/binary"

	"github.com/quiver-cache/quiver/engine"
)

// Only this file reads or writes the fields that follow a header's word.

const (
	// noExpiry says that a small item never expires, and has no field for that.
	noExpiry = 1 << 7
	// stubMark says that the item's value is on flash; see stubs.go.
	stubMark       = 1 << 6
	prefixHighMask = stubMark - 1
)

// setSmall begins the header of a small item, which has no prefix yet. Without an expiry, what follows it stays.
func (h *header) setSmall(w word, expiry engine.Time, withoutExpiry bool) {
	h.word, h.casLow, h.casMiddle, h.prefixLow, h.accessed = w, 0, 0, 0, noExpiry
	if !withoutExpiry {
		h.accessed, h.expiry = 0, expiry
	}
}

// copySmall copies a small item's header, but for its prefix.
func (h *header) copySmall() header {
	return header{word: h.word, casLow: h.casLow, casMiddle: h.casMiddle, accessed: h.accessed, expiry: h.expiry}
}

func (h *header) expires() engine.Time {
	if h.accessed&noExpiry != 0 {
		return engine.Never
	}
	return h.expiry
}

func (h *header) holdsExpiry(expiry engine.Time) bool {
	return expiry == engine.Never || h.accessed&noExpiry == 0
}

// setExpires needs a header that holds the expiry. A linked item needs setExpiry, which tells the sweep.
func (h *header) setExpires(expiry engine.Time) {
	if h.accessed&noExpiry == 0 {
		h.expiry = expiry
	}
}

func (h *header) isStub() bool { return h.accessed&stubMark != 0 }

func (h *header) markStub() { h.accessed |= stubMark }

func (h *header) sticky() bool { return h.expiry == engine.Sticky && h.accessed&noExpiry == 0 }

// smallFlagsOffset returns where a small item has its flags, if it has any.
func (h *header) smallFlagsOffset() int {
	return smallBytes - int(h.accessed&noExpiry)/(noExpiry/expiryBytes)
}

// smallFlags reads the flags from the bytes of the item.
func (h *header) smallFlags(item []byte) uint32 {
	if h.word&hasFlags == 0 {
		return 0
	}
	return binary.NativeEndian.Uint32(item[h.smallFlagsOffset():])
}

func (h *header) smallKeyOffset() int {
	return h.smallFlagsOffset() + int(h.word&hasFlags)/(int(hasFlags)/flagsBytes)
}

func (h *header) smallItemBytes() int {
	return h.smallKeyOffset() + h.count() + int(h.word>>valueLenShift)
}

// mayExpireAt keeps an item sticky, or not, for life.
func (h *header) mayExpireAt(expiry engine.Time) bool { return h.sticky() == (expiry == engine.Sticky) }

// smallCAS returns the low 48 bits of the CAS value.
func (h *header) smallCAS() uint64 { return uint64(h.casMiddle)<<32 | uint64(h.casLow) }

func (h *header) setSmallCAS(cas uint64) { h.casLow, h.casMiddle = uint32(cas), uint16(cas>>32) }

// draftTag returns the tag of a draft's key. A draft has no CAS value yet.
func (h *header) draftTag() uint64 { return uint64(h.casLow) << 32 }

func (h *header) setDraftTag(tag uint64) { h.casLow = uint32(tag >> 32) }

func (h *header) prefixNumber() uint32 { return h.accessed&prefixHighMask<<16 | uint32(h.prefixLow) }

func (h *header) setPrefixNumber(number uint32) {
	h.prefixLow, h.accessed = uint16(number), h.accessed&^prefixHighMask|number>>16
}

// succeed gives a header the prefix of the item that it replaces, and a time of access.
func (h *header) succeed(old *header, now engine.Time) {
	h.prefixLow, h.accessed = old.prefixLow, uint32(now)<<8|h.accessed&noExpiry|old.accessed&prefixHighMask
}

// sameLayout reports whether two small items have the same fields and lengths.
func (h *header) sameLayout(other *header) bool {
	return uint32(h.word^other.word)&^uint32(hasFlags-1)|(h.accessed^other.accessed)&noExpiry == 0
}

// lastAccess is right for an item that was used within 194 days.
func (h *header) lastAccess(now engine.Time) engine.Time {
	return now - engine.Time((uint32(now)<<8-h.accessed&^0xff)>>8)
}

func (h *header) setLastAccess(at engine.Time) { h.accessed = uint32(at)<<8 | h.accessed&0xff }
