package text

import (
	"math"
	"slices"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

func classicVerbs() []Verb {
	const storeUsage = "<key> <flags> <exptime> <bytes> [noreply]"
	const countUsage = "<key> <delta> [<flags> <exptime> <initial>] [noreply]"
	store := func(name string, mode engine.Mode) Verb {
		return Verb{Name: name, Usage: storeUsage, MinArgs: 4, MaxArgs: 5, Noreply: true, stores: true,
			Run: func(c *Codec, args [][]byte) protocol.Step { return c.store(args, mode, 0) }}
	}
	count := func(name string, options engine.Options) Verb {
		return Verb{Name: name, Usage: countUsage, MinArgs: 2, MaxArgs: 6, Noreply: true,
			Run: func(c *Codec, args [][]byte) protocol.Step { return c.increment(args, options) }}
	}
	return []Verb{
		{Name: "get", Usage: "<key>...", start: getter(getStream{})},
		{Name: "gets", Usage: "<key>...", start: getter(getStream{withCAS: true})},
		{Name: "gat", Usage: "<exptime> <key>...", start: getter(getStream{touch: true})},
		{Name: "gats", Usage: "<exptime> <key>...", start: getter(getStream{touch: true, withCAS: true})},
		store("set", engine.ModeSet),
		store("add", engine.ModeAdd),
		store("replace", engine.ModeReplace),
		store("append", engine.ModeAppend),
		store("prepend", engine.ModePrepend),
		{Name: "cas", Usage: "<key> <flags> <exptime> <bytes> <cas> [noreply]", MinArgs: 4, MaxArgs: 6, Noreply: true, stores: true, Run: (*Codec).cas},
		count("incr", 0),
		count("decr", engine.Decrement),
		{Name: "touch", Usage: "<key> <exptime> [noreply]", MinArgs: 2, MaxArgs: 3, Noreply: true, Run: (*Codec).touch},
		{Name: "delete", Usage: "<key> [noreply]", MinArgs: 1, MaxArgs: 3, Noreply: true, Run: (*Codec).delete},
	}
}

func (c *Codec) cas(args [][]byte) protocol.Step {
	if len(args) < 5 && !c.dialect.SkipAfterMalformed && !c.hasEmptyWord() {
		return c.Reply(c.dialect.TooFewWords)
	}
	return c.store(args, engine.ModeSet, engine.CompareCAS)
}

// store allocates the item, so that nread can receive the value straight into it.
func (c *Codec) store(args [][]byte, mode engine.Mode, options engine.Options) protocol.Step {
	size := c.faults.length(args[3])
	lacksWord := size == noData || options == engine.CompareCAS && len(args) < 5
	if isShifted(args, options) || lacksWord && c.hasEmptyWord() {
		c.noreply = false
		return c.hangUpAfter(c.Reply(replyBadFormat))
	}
	if size == noData || size > math.MaxUint32 && !c.dialect.WideNumbers {
		// The data line will be taken for a command, which memcached tells even a noreply client.
		c.noreply = c.noreply && !c.dialect.SkipAfterMalformed
		return c.Reply(replyBadFormat)
	}
	c.req = engine.Request{Key: args[0], Mode: mode, Options: options, Flags: c.faults.flags(args[1])}
	exptime := c.exptime(args[2])
	if options == engine.CompareCAS && c.faults.require(len(args) > 4) {
		c.req.CAS = c.faults.uint64(args[4])
	}
	if !c.faults.limit(c.keyFits(args[0])) {
		return c.refuseFaults(size)
	}
	if c.faults == beyondLimit && c.cache.DropOutdated(&c.req, c.req.Key) {
		return c.forwardRefused(size)
	}
	if c.faults != 0 {
		return c.refuseFaults(size)
	}
	if mode != engine.ModeAppend && mode != engine.ModePrepend {
		c.req.Expiry = c.cache.Expiry(exptime)
	}
	onFailure := cache.KeepOld
	if mode == engine.ModeSet && options == 0 {
		onFailure = cache.DropOld
	}
	return c.storeValue(size, onFailure)
}

// isShifted reports whether a space in a store's key has moved its length. The line then has
// a surplus word, and either a number too many or some other word where a number belongs.
func isShifted(args [][]byte, options engine.Options) bool {
	words := 4
	if options == engine.CompareCAS {
		words++
	}
	if len(args) <= words {
		return false
	}
	return slices.ContainsFunc(args[words:], isDigits) || slices.ContainsFunc(args[1:words], func(word []byte) bool {
		_, isNumber := wire.ParseInt(cutPlus(word))
		return !isNumber && !isDigits(word)
	})
}

func (c *Codec) storeValue(size int, onFailure cache.OnFailure) protocol.Step {
	if status, done := c.put(size); done {
		return c.replyStored(status)
	}
	return c.allocate(size, onFailure, (*Codec).finishStore)
}

// put stores the value at once, if all of it has come and the cache takes it that way.
func (c *Codec) put(size int) (status engine.Status, done bool) {
	data := c.in.Bytes()
	if len(data) < size+len(crlf) || string(data[size:size+len(crlf)]) != crlf || c.session.Call&protocol.Withheld != 0 {
		return engine.OK, false
	}
	if status, done = c.cache.Put(&c.req, data[:size], &c.scratch.item); done {
		c.in.Consume(size + len(crlf))
	}
	return status, done
}

func (c *Codec) allocate(size int, onFailure cache.OnFailure, finish func(*Codec, bool) protocol.Step) protocol.Step {
	silent := c.noreply && c.pipe.state == pipeClosed
	if status := c.cache.Allocate(&c.req, size, onFailure, silent); status == cache.Elsewhere {
		return c.forwardData(size, c.cache.Limits().MaxItemBytes)
	} else if status != engine.OK {
		c.skipData(size)
		return c.refuseStore(status)
	}
	return c.receive(0, finish)
}

func (c *Codec) refuseStore(status engine.Status) protocol.Step {
	switch status {
	case engine.TooLarge:
		return c.Reply(c.dialect.TooLarge)
	case engine.NoMemory:
		return c.Reply("SERVER_ERROR out of memory storing object\r\n")
	case engine.OnFlash:
		return c.repeatFinish()
	default:
		return c.ReplyStatus(status)
	}
}

// checkValue checks the end of a received value. If something is wrong it gives
// up the draft, and ends the command with the step that it returns.
func (c *Codec) checkValue(received bool) (refusal protocol.Step, ok bool) {
	if !received {
		c.cache.OutOfMemory(&c.req)
		return c.refuseStore(engine.NoMemory), false
	}
	if _, ok := c.takeData(); !ok {
		c.cache.Discard()
		return c.Reply(replyBadChunk), false
	}
	return protocol.Next, true
}

func (c *Codec) finishStore(received bool) protocol.Step {
	if step, ok := c.checkValue(received); !ok {
		return step
	}
	return c.replyStored(c.cache.Store(&c.req, &c.scratch.item))
}

func (c *Codec) replyStored(status engine.Status) protocol.Step {
	if status != engine.OK {
		return c.refuseStore(status)
	}
	return c.Reply("STORED\r\n")
}

// increment serves incr and decr. With Arcus's three extra words, a miss creates the counter.
func (c *Codec) increment(args [][]byte, options engine.Options) protocol.Step {
	if len(args) == 4 && c.dialect.TooManyWords != "" {
		c.noreply = false
		return c.Reply(c.dialect.TooManyWords)
	}
	if !c.keyFits(args[0]) {
		return c.Reply(replyBadFormat)
	}
	delta, ok := wire.ParseUint(args[1])
	if !ok {
		return c.Reply("CLIENT_ERROR invalid numeric delta argument\r\n")
	}
	c.req = engine.Request{Key: args[0], Options: options, Delta: delta}
	if len(args) >= 5 {
		flags, flagsOK := wire.ParseUint32(args[2])
		exptime, exptimeOK := c.ParseExptime(args[3])
		initial, initialOK := wire.ParseUint(args[4])
		if !flagsOK || !exptimeOK || !initialOK {
			return c.Reply(replyBadFormat)
		}
		c.req.Options |= engine.Vivify
		c.req.Flags, c.req.VivifyExpiry, c.req.Initial = flags, c.cache.Expiry(exptime), initial
	}
	number, status := c.cache.Increment(&c.req, &c.scratch.item)
	if status != engine.OK {
		return c.ReplyStatus(status)
	}
	return c.replyNumber("", number)
}

func (c *Codec) touch(args [][]byte) protocol.Step {
	if !c.keyFits(args[0]) {
		return c.Reply(replyBadFormat)
	}
	exptime, ok := c.ParseExptime(args[1])
	if !ok {
		return c.Reply(c.dialect.BadExptime)
	}
	c.req = engine.Request{Key: args[0], Expiry: c.cache.Expiry(exptime), Options: engine.Touch | engine.NoValue | engine.AnyType}
	return c.replyOutcome(c.cache.Get(&c.req, &c.scratch.item), "TOUCHED\r\n")
}

func (c *Codec) delete(args [][]byte) protocol.Step {
	// A hold time was once allowed, and proxies still send one. A client that would
	// not hear of a refusal must not be left with the value in place.
	hasHoldTime := len(args) > 2 || len(args) == 2 && string(args[1]) != "0"
	if hasHoldTime && c.dialect.StrictDelete && !c.noreply {
		return c.Reply("CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]\r\n")
	}
	if !c.keyFits(args[0]) {
		return c.Reply(replyBadFormat)
	}
	c.req = engine.Request{Key: args[0], Options: engine.AnyType}
	return c.replyOutcome(c.cache.Delete(&c.req, &c.scratch.item), "DELETED\r\n")
}
