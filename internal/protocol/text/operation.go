package text

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/smget"
)

const (
	// keptOperations and keptMerges bound what a worker keeps for reuse.
	keptOperations = 64
	keptMerges     = 4
	// keptFields bounds the room for a map's field names that an idle operation keeps.
	keptFields = 1024
)

// operation is the state of a collection command or a multi-get. It is too
// large for every connection to have one, so a codec borrows it from its worker
// when such a command begins, and settle gives it back with all that it holds.
type operation struct {
	codec *Codec
	req   engine.CollectionRequest

	// resume is the next step of a command that takes several.
	resume func(c *Codec) protocol.Step
	// key is a borrowed copy of req.Key, if the command outlasts its line.
	key []byte
	// reserved is what the command has taken from the server's buffer budget.
	reserved int

	// elements have yet to be written, followed by the line last.
	elements engine.Selection
	last     string

	list    nameList
	withCAS bool
	form    smget.Form
	merge   *smget.Merge
	remote  remoteTrees
	// written counts the lines of the part of an smget's reply that is under way.
	written int

	// The rest is the memory behind the slices and pointers of req.
	names   [][]byte
	filter  engine.Filter
	eflag   [engine.MaxEflagBytes]byte
	operand [engine.MaxEflagBytes]byte
	field   [engine.MaxFieldBytes]byte
	values  [maxFilterValues * engine.MaxEflagBytes]byte
}

// freeList keeps values for reuse by one worker.
type freeList[T any] []*T

func (f *freeList[T]) take() *T {
	last := len(*f) - 1
	if last < 0 {
		return new(T)
	}
	value := (*f)[last]
	(*f)[last], *f = nil, (*f)[:last]
	return value
}

func (f *freeList[T]) put(value *T, limit int) {
	if len(*f) < limit {
		*f = append(*f, value)
	}
}

// beginOperation gives the codec an operation with a zero request.
func (c *Codec) beginOperation() *operation {
	c.op = c.scratch.operations.take()
	c.op.codec = c
	return c.op
}

// continueWith makes resume the next step of the operation.
func (c *Codec) continueWith(resume func(*Codec) protocol.Step) protocol.Step {
	op := c.op
	op.resume, c.session.Stream = resume, op
	switch {
	case op.elements != nil:
		c.session.Hold(op.elements.PinnedBytes(), op.elements.HeapBytes())
	case op.merge != nil:
		pinned, heap := op.merge.Held()
		for _, outcome := range c.session.Captured {
			heap += len(outcome.Reply)
		}
		c.session.Hold(pinned, heap)
	default:
		c.session.Hold(0, 0)
	}
	return protocol.Next
}

// retryWithBuffers has the operation wait until the buffer budget has size bytes,
// and go on with resume. It reports false if the command must be refused instead.
func (c *Codec) retryWithBuffers(size int, resume func(*Codec) protocol.Step) bool {
	if !c.session.AwaitBuffers(size) {
		return false
	}
	c.continueWith(resume)
	return true
}

func (op *operation) Step() protocol.Step {
	c := op.codec
	c.session.EndStream()
	c.scratch.data = nil
	return c.settle(op.resume(c))
}

// Close has nothing to do: Reset ends the operation, streaming or not.
func (op *operation) Close() {}

// settle ends the codec's operation, if it has one, unless that has more steps.
func (c *Codec) settle(step protocol.Step) protocol.Step {
	if c.op != nil && step != protocol.Receive && c.session.Stream == nil {
		c.endOperation()
	}
	return step
}

func (c *Codec) endOperation() {
	op := c.op
	op.releaseElements()
	c.session.Hold(0, 0)
	if op.merge != nil {
		op.merge.Release()
		c.scratch.merges.put(op.merge, keptMerges)
		op.merge, op.remote = nil, remoteTrees{}
		c.session.ForgetCaptured()
	}
	if op.key != nil {
		c.session.Buffers.Put(op.key)
		op.key = nil
	}
	c.session.Buffers.Unreserve(op.reserved)
	op.reserved = 0
	// Nothing that is kept may point into an input buffer, which may be huge.
	clear(op.req.Names)
	if cap(op.names) > keptFields {
		op.names = nil
	}
	op.req = engine.CollectionRequest{}
	c.scratch.operations.put(op, keptOperations)
	c.op = nil
}

func (op *operation) releaseElements() {
	if op.elements != nil {
		op.elements.Release()
		op.elements = nil
	}
}

// reserve asks, once in an operation, for memory that it may hold while its
// peer is slow to read.
func (c *Codec) reserve(bytes int) bool {
	granted := c.session.Buffers.Reserve(bytes)
	if granted {
		c.op.reserved = bytes
	}
	return granted
}

// keepKey copies the request's key out of the input, which moves while data arrives.
func (c *Codec) keepKey() {
	op := c.op
	op.key = append(c.session.Buffers.Get(len(op.req.Key))[:0], op.req.Key...)
	op.req.Key = op.key
}

// setName makes name the only one of the request.
func (op *operation) setName(name []byte) {
	op.names = append(op.names[:0], name)
	op.req.Names = op.names
}
