package enginetest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

// client makes whole operations out of a handle's calls. It never fails a test
// itself, so any goroutine may have one.
type client struct{ engine.Handle }

// noise returns bytes that depend on the seed and on their position.
func noise(seed uint64, size int) []byte {
	source := rand.NewPCG(seed, 0)
	value := make([]byte, 0, size+8)
	for len(value) < size {
		value = binary.LittleEndian.AppendUint64(value, source.Uint64())
	}
	return value[:size]
}

// digest stands for a value in comparisons and messages. A short one is itself.
func digest(value []byte) string {
	if len(value) <= 40 {
		return string(value)
	}
	return fmt.Sprintf("(%d bytes, CRC %08x)", len(value), crc32.ChecksumIEEE(value))
}

// store uses Put for about half of the stores that it can serve, the same ones in every run, and a draft for the rest.
func (c client) store(req engine.Request, value []byte) (engine.Item, engine.Status) {
	fits := len(req.Key)+len(value) <= engine.MaxPutBytes && req.Mode < engine.ModeAppend
	if fits && crc32.Update(crc32.ChecksumIEEE(req.Key), crc32.IEEETable, value)&1 == 0 {
		if item, status := c.put(req, value); status != engine.NoMemory {
			return item, status
		}
	}
	return c.storeByDraft(req, value)
}

// put gives the engine copies that are overwritten afterwards, since it may keep no slice of a request.
func (c client) put(req engine.Request, value []byte) (item engine.Item, status engine.Status) {
	both := slices.Concat(req.Key, value)
	defer clear(both)
	req.Key, value = both[:len(req.Key)], both[len(req.Key):]
	status = c.Put(&req, value, &item)
	return item, status
}

// storeByDraft allocates, fills and stores. It overwrites its copy of the key after Allocate.
func (c client) storeByDraft(req engine.Request, value []byte) (item engine.Item, status engine.Status) {
	var draft engine.Draft
	req.Key = bytes.Clone(req.Key)
	if status = c.Allocate(&req, len(value), &draft); status != engine.OK {
		return item, status
	}
	defer c.Discard(&draft)
	clear(req.Key)
	if status = draft.Fill(c.Handle, value); status == engine.OK {
		status = c.Store(&req, &draft, &item)
	}
	return item, status
}

// pieces returns the chunks of a value without copying them.
func (c client) pieces(value engine.Value) [][]byte {
	chunks := [][]byte{value.Chunk}
	for value.More != 0 {
		c.NextChunk(&value)
		chunks = append(chunks, value.Chunk)
	}
	return chunks
}

// digestOf is the digest of a value's pieces, unless their length is wrong.
func digestOf(pieces [][]byte, length int) string {
	whole := pieces[0]
	if len(pieces) > 1 {
		whole = bytes.Join(pieces, nil)
	}
	if len(whole) != length {
		return fmt.Sprintf("(%d bytes where Len is %d)", len(whole), length)
	}
	return digest(whole)
}

// borrow returns a function that digests an item's value and ends its pin.
func (c client) borrow(item engine.Item) func() string {
	if item.Pin == 0 {
		value := digestOf(c.pieces(item.Value), item.Value.Len)
		return func() string { return value }
	}
	return func() string {
		defer c.Release(item.Pin)
		return digestOf(c.pieces(item.Value), item.Value.Len)
	}
}

// get returns an item and the digest of its value.
func (c client) get(req engine.Request) (item engine.Item, value string, status engine.Status) {
	if status = c.Get(&req, &item); status == engine.OK && !req.Has(engine.NoValue) {
		value = c.borrow(item)()
	}
	return item, value, status
}

// peek describes an item of any type without changing it.
func (c client) peek(key []byte) (engine.Item, bool) {
	item, _, status := c.get(engine.Request{Key: key, Options: engine.Peek | engine.NoValue | engine.AnyType})
	return item, status == engine.OK
}

// call is a collection request with the bytes of its value, if it has one.
type call struct {
	engine.CollectionRequest
	value []byte
}

// collect runs a call. The result starts out dirty, and the request's slices are
// overwritten afterwards, to catch an engine that relies on either.
func (c client) collect(call call) (engine.CollectionResult, engine.Status) {
	req := call.CollectionRequest
	req.Key, req.Eflag, req.Names = bytes.Clone(req.Key), bytes.Clone(req.Eflag), slices.Clone(req.Names)
	for i, name := range req.Names {
		req.Names[i] = bytes.Clone(name)
	}
	if call.value != nil {
		req.Value = new(engine.Draft)
		if status := c.AllocateElement(req.Key, len(call.value), req.Value); status != engine.OK {
			return engine.CollectionResult{}, status
		}
		if status := req.Value.Fill(c.Handle, call.value); status != engine.OK {
			c.Discard(req.Value)
			return engine.CollectionResult{}, status
		}
	}
	result := engine.CollectionResult{
		Count: -1, Size: -1, Created: true, Replaced: true, Dropped: true, Trimmed: true, FromTrimmed: true, ToTrimmed: true,
	}
	status := c.Collection(&req, &result)
	for _, slice := range append(req.Names, req.Key, req.Eflag) {
		clear(slice)
	}
	return result, status
}

// element is a copy of an [engine.Element], with a digest for its value.
type element struct {
	Bkey, Eflag, Field, Value string
	Hex                       bool
}

// borrowElements takes the first few elements of a selection, which may be nil,
// and returns a function that takes the rest, copies all and releases it.
func (c client) borrowElements(selection engine.Selection, first int) func() []element {
	if selection == nil {
		return func() []element { return nil }
	}
	var views []engine.Element
	var values [][][]byte
	var view engine.Element
	ended := false
	next := func() {
		ended = !selection.Next(&view)
		if !ended {
			views, values = append(views, view), append(values, c.pieces(view.Value))
		}
	}
	for !ended && len(views) < first {
		next()
	}
	return func() []element {
		defer selection.Release()
		for !ended {
			next()
		}
		elements := make([]element, len(views))
		for i, v := range views {
			elements[i] = element{string(v.Bkey), string(v.Eflag), string(v.Field), digestOf(values[i], v.Value.Len), v.Hex}
		}
		return elements
	}
}

func sorted(elements []element) []element {
	slices.SortFunc(elements, func(a, b element) int {
		return cmp.Or(cmp.Compare(a.Bkey, b.Bkey), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Value, b.Value))
	})
	return elements
}

// adding returns a call that adds a value to a collection of any type, making it
// if need be, and the element that results. n names it where the type has names.
func adding(key []byte, kind engine.Type, n uint64, value []byte) (call, element) {
	c := call{engine.CollectionRequest{Key: key, Type: kind, Op: engine.OpInsert, Create: true, Index: -1}, value}
	e := element{Value: digest(value)}
	switch kind {
	case engine.Map:
		e.Field = fmt.Sprint("f", n)
		c.Names = [][]byte{[]byte(e.Field)}
	case engine.BTree:
		c.From = engine.NumberBkey(n)
		e.Bkey = string(c.From.Bytes())
	}
	return c, e
}

func exporting(key []byte) call {
	return call{CollectionRequest: engine.CollectionRequest{Key: key, Op: engine.OpExport}}
}

var collectionTypes = []engine.Type{engine.List, engine.Set, engine.Map, engine.BTree}
