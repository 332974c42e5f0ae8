package binary

import (
	"math"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// begin starts the engine's request. A CAS value other than zero is a condition.
func (c *Codec) begin(r request) {
	c.req = engine.Request{Key: r.key, Mode: c.command.mode, Options: c.command.options, CAS: r.cas()}
	if c.req.CAS != 0 {
		c.req.Options |= engine.CompareCAS
	}
}

func (c *Codec) expiry(exptime []byte) engine.Time {
	return c.cache.Expiry(int64(bigEndian.Uint32(exptime)))
}

// get serves every form of get, gat and touch.
func (c *Codec) get(r request) protocol.Step {
	c.req = engine.Request{Key: r.key, Options: c.command.options}
	if c.req.Has(engine.Touch) {
		c.req.Expiry = c.expiry(r.extras)
	}
	var key []byte
	if c.command.is(echoesKey) {
		key = r.key
	}
	item := &c.scratch.item
	switch status := c.cache.Get(&c.req, item); status {
	case engine.OK:
	case engine.NotFound:
		c.out.SetText(c.appendMiss(c.out.Text(), key))
		return protocol.Next
	case cache.Elsewhere:
		if c.req.Has(engine.NoValue) || !c.cache.MayMiss() {
			return c.forward(0, nil)
		}
		c.session.EndCall(c.session.BeginCommand(protocol.Binary, nil), c.appendMiss(c.spareText(), key))
		return protocol.Next
	case engine.OnFlash:
		return c.repeatGet()
	default:
		return c.answer(refusal(status))
	}
	hit := reply{extras: 4, key: len(key), cas: item.CAS}
	if !c.req.Has(engine.NoValue) {
		hit.value = item.Value.Len
	}
	c.out.SetText(append(bigEndian.AppendUint32(c.appendHeader(c.out.Text(), hit), item.Flags), key...))
	if !c.req.Has(engine.NoValue) {
		c.out.Value(item)
	}
	return protocol.Next
}

func (c *Codec) appendMiss(dst, key []byte) []byte {
	switch {
	case c.command.is(quiet):
		return dst
	case key == nil:
		return c.appendOutcome(dst, notFound)
	}
	return append(c.appendHeader(dst, reply{status: notFound.status, key: len(key)}), key...)
}

// store takes a small value at once, if all of it has come. For any other it allocates
// the item, so that nread can receive the value straight into it.
func (c *Codec) store(r request) protocol.Step {
	c.begin(r)
	if len(r.extras) > 0 {
		c.req.Flags, c.req.Expiry = bigEndian.Uint32(r.extras), c.expiry(r.extras[4:])
		if c.req.Has(engine.CompareCAS) {
			c.req.Mode = engine.ModeSet // As in memcached, a CAS value makes an add or a replace a cas.
		}
	}
	if data := c.in.Bytes(); int64(len(data)) >= r.valueBytes() && c.session.Call&protocol.Withheld == 0 {
		if status, done := c.cache.Put(&c.req, data[:r.valueBytes()], &c.scratch.item); done {
			c.in.Consume(int(r.valueBytes()))
			return c.concludeStore(status)
		}
	}
	onFailure := cache.KeepOld
	if c.command.mode == engine.ModeSet {
		onFailure = cache.DropOld
	}
	if status := c.cache.Allocate(&c.req, int(r.valueBytes()), onFailure, false); status == cache.Elsewhere {
		return c.forwardValue(r.valueBytes())
	} else if status != engine.OK {
		c.session.Skip = r.valueBytes()
		return c.answer(refusal(status))
	}
	c.session.Buffered = 0
	return protocol.Receive
}

func (c *Codec) finishStore(received bool) protocol.Step {
	if !received {
		c.cache.OutOfMemory(&c.req)
		return c.answer(refusal(engine.NoMemory))
	}
	return c.concludeStore(c.cache.Store(&c.req, &c.scratch.item))
}

func (c *Codec) concludeStore(status engine.Status) protocol.Step {
	switch {
	case status == engine.OnFlash:
		return c.repeatStore()
	case status == engine.NotStored && c.req.Mode == engine.ModeAdd:
		status = engine.Exists
	case status == engine.NotStored && c.req.Mode == engine.ModeReplace:
		status = engine.NotFound
	}
	return c.conclude(status, c.scratch.item.CAS)
}

func (c *Codec) delete(r request) protocol.Step {
	c.begin(r)
	return c.conclude(c.cache.Delete(&c.req, &c.scratch.item), 0)
}

// increment serves incr and decr. A miss creates the counter, unless the exptime is all ones.
func (c *Codec) increment(r request) protocol.Step {
	c.begin(r)
	c.req.Delta = bigEndian.Uint64(r.extras)
	if exptime := r.extras[16:]; bigEndian.Uint32(exptime) != math.MaxUint32 {
		c.req.Options |= engine.Vivify
		c.req.Initial, c.req.VivifyExpiry = bigEndian.Uint64(r.extras[8:]), c.expiry(exptime)
	}
	item := &c.scratch.item
	number, status := c.cache.Increment(&c.req, item)
	if status != engine.OK || c.command.is(quiet) {
		return c.conclude(status, 0)
	}
	c.out.SetText(bigEndian.AppendUint64(c.appendHeader(c.out.Text(), reply{value: 8, cas: item.CAS}), number))
	return protocol.Next
}

func (c *Codec) flush(r request) protocol.Step {
	var delay uint32
	if len(r.extras) > 0 {
		delay = bigEndian.Uint32(r.extras)
	}
	flush := protocol.Flush{
		Delay: int64(delay),
		Local: func() engine.Status { return c.cache.Flush(int64(delay)) },
		Reply: func(status engine.Status) protocol.Step { return c.conclude(status, 0) },
	}
	return flush.Start(c.session)
}
