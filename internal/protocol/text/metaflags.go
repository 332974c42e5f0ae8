package text

import (
	"cmp"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/wire"
)

const (
	maxMetaFlags   = 20
	maxOpaqueBytes = 31

	replyBadToken   = "CLIENT_ERROR bad token in command line format\r\n"
	replyLongOpaque = "CLIENT_ERROR opaque token too long\r\n"
)

// letters is a set of flag letters.
type letters uint64

func letter(c byte) letters { return 1 << (c - 'A') }

func (l letters) has(c byte) bool { return l&letter(c) != 0 }

// metaEcho is what a meta command's reply needs of its line, which may be gone by then.
type metaEcho struct {
	given letters
	// order has the flags as they came, since the reply follows it.
	order       [maxMetaFlags]byte
	flagCount   uint8
	opaqueBytes uint8
	opaque      [maxOpaqueBytes]byte
	// mode is the letter after M.
	mode byte
	// valueBytes is the size that a refused ms reports.
	valueBytes uint32
}

// parseMeta reads a key and its flags into the codec's request and echo, and
// returns the error line of the first fault, or nothing. Any meta command accepts
// any known flag, and ignores those that mean nothing to it.
func (c *Codec) parseMeta(key []byte, flags [][]byte) (fault string) {
	c.req, c.meta = engine.Request{Key: key, Delta: 1}, metaEcho{}
	switch {
	case !c.faults.limit(c.keyFits(key)):
		return replyBadFormat
	case !c.faults.require(len(flags) <= maxMetaFlags):
		return "CLIENT_ERROR options flags are too long\r\n"
	}
	for _, flag := range flags {
		name := flag[0]
		switch {
		case !c.faults.require(strings.IndexByte("vkqfcstOTNbhluxCDEFIJLMPR", name) >= 0):
			return cmp.Or(fault, "CLIENT_ERROR invalid flag\r\n")
		case !c.faults.require(!c.meta.given.has(name)):
			return cmp.Or(fault, "CLIENT_ERROR duplicate flag\r\n")
		}
		c.meta.given |= letter(name)
		c.meta.order[c.meta.flagCount] = name
		c.meta.flagCount++
		if name <= 'Z' {
			before := c.faults
			c.parseMetaToken(name, flag[1:])
			if c.faults != before && fault == "" {
				fault = badTokenReply(name)
			}
		}
	}
	if c.meta.given.has('b') {
		n, err := base64.StdEncoding.Decode(c.scratch.key[:], key)
		if !c.faults.require(err == nil && n > 0) {
			return cmp.Or(fault, "CLIENT_ERROR error decoding key\r\n")
		}
		c.req.Key = c.scratch.key[:n]
	}
	return fault
}

func (c *Codec) parseMetaToken(name byte, token []byte) {
	switch req := &c.req; name {
	case 'T', 'N', 'R':
		c.setMetaTime(name, c.cache.Expiry(c.exptime(token)))
	case 'C':
		req.Options |= engine.CompareCAS
		req.CAS = c.faults.uint64(token)
	case 'E':
		req.Options |= engine.SetCAS
		req.NewCAS = c.faults.uint64(token)
	case 'I':
		req.Options |= engine.Invalidate
	case 'F':
		req.Flags = c.faults.flags(token)
	case 'D':
		req.Delta = c.faults.uint64(token)
	case 'J':
		req.Initial = c.faults.uint64(token)
	case 'M':
		if len(token) > 0 {
			c.meta.mode = token[0]
		}
	case 'O':
		c.meta.opaqueBytes = uint8(copy(c.meta.opaque[:], token))
		c.faults.limit(len(token) <= maxOpaqueBytes)
	}
}

func badTokenReply(name byte) string {
	switch name {
	case 'F':
		return replyBadFormat
	case 'D':
		return "CLIENT_ERROR invalid numeric delta value\r\n"
	case 'J':
		return "CLIENT_ERROR invalid numeric initial value\r\n"
	case 'O':
		return replyLongOpaque
	default:
		return replyBadToken
	}
}

// setMetaTime lets the later of N and T decide the life of an item that N creates.
func (c *Codec) setMetaTime(name byte, at engine.Time) {
	switch req := &c.req; name {
	case 'T':
		req.Options |= engine.Touch
		req.Expiry, req.VivifyExpiry = at, at
	case 'N':
		req.Options |= engine.Vivify
		req.VivifyExpiry = at
	case 'R':
		req.Options |= engine.Recache
		req.RecacheBefore = at
		// Flags apply in order, so after T it is the new life that counts.
		if req.Has(engine.Touch) {
			req.Options |= engine.TouchFirst
		}
	}
}

// appendEcho appends the flags that a reply returns: the key and the opaque, and
// those facts about the item that were asked for and are among wanted.
func (c *Codec) appendEcho(line, key []byte, item *engine.Item, wanted letters) []byte {
	expiry := item.PriorExpiry // The flag t reports a new lifetime only if it follows the flag that set it.
	for _, name := range c.meta.order[:c.meta.flagCount] {
		switch {
		case name == 'O':
			line = append(append(line, " O"...), c.meta.opaque[:c.meta.opaqueBytes]...)
		case name == 'k' && c.meta.given.has('b'):
			line = append(base64.StdEncoding.AppendEncode(append(line, " k"...), key), " b"...)
		case name == 'k':
			line = append(append(line, " k"...), key...)
		case name == 'T', name == 'N' && item.Marks&engine.Created != 0:
			expiry = item.Expiry
		case !wanted.has(name):
		case name == 't':
			line = strconv.AppendInt(append(line, " t"...), c.cache.SecondsLeft(expiry), 10)
		default:
			line = wire.AppendUint(append(line, ' ', name), c.itemFact(name, item))
		}
	}
	return line
}

func (c *Codec) itemFact(name byte, item *engine.Item) uint64 {
	switch name {
	case 'c':
		return item.CAS
	case 'f':
		return uint64(item.Flags)
	case 's':
		return uint64(item.Value.Len)
	case 'l':
		return uint64(max(c.cache.Now(), item.Accessed) - item.Accessed)
	default:
		return uint64(item.Marks & engine.Fetched)
	}
}
