package slab

import "github.com/quiver-cache/quiver/engine"

// Only this file reads or writes the fields that follow a header's word.

func newHeader(w word, expiry engine.Time) header { return header{word: w, expiry: expiry} }

func (h *header) expires() engine.Time { return h.expiry }

// setExpires is for drafts. A linked item needs setExpiry, which tells the sweep.
func (h *header) setExpires(expiry engine.Time) { h.expiry = expiry }

func (h *header) sticky() bool { return h.expiry == engine.Sticky }

// mayExpireAt keeps an item sticky, or not, for life.
func (h *header) mayExpireAt(expiry engine.Time) bool { return h.sticky() == (expiry == engine.Sticky) }

// smallCAS returns the low 48 bits of the CAS value.
func (h *header) smallCAS() uint64 { return uint64(h.casMiddle)<<32 | uint64(h.casLow) }

func (h *header) setSmallCAS(cas uint64) { h.casLow, h.casMiddle = uint32(cas), uint16(cas>>32) }

// draftTag returns the tag of a draft's key. A draft has no CAS value yet.
func (h *header) draftTag() uint64 { return uint64(h.casLow) << 32 }

func (h *header) setDraftTag(tag uint64) { h.casLow = uint32(tag >> 32) }

func (h *header) prefixNumber() uint32 { return h.accessed&0xff<<16 | uint32(h.prefixLow) }

func (h *header) setPrefixNumber(number uint32) {
	h.prefixLow, h.accessed = uint16(number), h.accessed&^0xff|number>>16
}

// lastAccess is right for an item that was used within 194 days.
func (h *header) lastAccess(now engine.Time) engine.Time {
	return now - engine.Time((uint32(now)<<8-h.accessed&^0xff)>>8)
}

func (h *header) setLastAccess(at engine.Time) { h.accessed = uint32(at)<<8 | h.accessed&0xff }
