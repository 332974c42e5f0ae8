package client

import (
	"context"
	"errors"
)

// An Element is one entry of a b+tree.
type Element struct {
	BKey  BKey
	EFlag []byte // An optional tag of up to 31 bytes, for a [Filter] to test.
	Value []byte
}

// Elements is what a read of a b+tree returns. A read that selects nothing gives
// no elements, and no error.
type Elements struct {
	Flags    uint32
	Elements []Element
	// Trimmed says that the read reached bkeys that overflow has removed, so the
	// source of the data may hold more.
	Trimmed bool
}

// An ElementChange says how [Client.BopUpdate] alters an element. The zero value
// alters nothing.
type ElementChange struct {
	Value []byte // Nil keeps the value; an empty slice empties it.

	// EFlag replaces the eflag. With an Op it is instead combined with the eflag's
	// bytes from Offset.
	EFlag       []byte
	Op          BitOp
	Offset      int
	RemoveEFlag bool
}

// An Initial is the element that [Client.BopIncr] or [Client.BopDecr] inserts if
// the bkey is missing. The delta is not applied to it.
type Initial struct {
	Value uint64
	EFlag []byte
}

// An Order is the direction in which positions in a b+tree count, from 0.
type Order bool

// The two directions.
const (
	Ascending  Order = false
	Descending Order = true
)

// Neighbors is an element of a b+tree and those around it.
type Neighbors struct {
	Flags    uint32
	Elements []Element
	Index    int // The element's place in Elements.
	Position int // Its place in the tree.
}

func (c *command) order(o Order) *command {
	return c.wordIf(o == Ascending, "asc").wordIf(o == Descending, "desc")
}

// BopCreate makes an empty b+tree, or returns [ErrExists].
func (c *Client) BopCreate(ctx context.Context, key string, options CreateOptions) error {
	return c.create(ctx, "BopCreate", "bop create", key, options)
}

// BopInsert adds e to a b+tree, or returns [ErrElementExists].
func (c *Client) BopInsert(ctx context.Context, key string, e Element, create *CreateOptions) error {
	return c.exec(ctx, "BopInsert", bopStore("bop insert", key, e, create).data(e.Value))
}

// BopUpsert adds e to a b+tree, or replaces the element with its bkey.
func (c *Client) BopUpsert(ctx context.Context, key string, e Element, create *CreateOptions) error {
	return c.exec(ctx, "BopUpsert", bopStore("bop upsert", key, e, create).data(e.Value))
}

// BopInsertGetTrimmed is BopInsert, and returns the element, if any, that was
// trimmed from a full tree to make room.
func (c *Client) BopInsertGetTrimmed(ctx context.Context, key string, e Element, create *CreateOptions) (Elements, error) {
	return do(ctx, c, "BopInsertGetTrimmed", bopStore("bop insert", key, e, create).word("getrim").data(e.Value), parseTrimmed)
}

// BopUpsertGetTrimmed is to BopUpsert as BopInsertGetTrimmed is to BopInsert.
func (c *Client) BopUpsertGetTrimmed(ctx context.Context, key string, e Element, create *CreateOptions) (Elements, error) {
	return do(ctx, c, "BopUpsertGetTrimmed", bopStore("bop upsert", key, e, create).word("getrim").data(e.Value), parseTrimmed)
}

func bopStore(verb, key string, e Element, create *CreateOptions) *command {
	return arcus(verb, key, replyStored).bkey(e.BKey).eflag(e.EFlag).int(len(e.Value)).creating(create)
}

// BopUpdate alters the element with the given bkey, or returns [ErrElementNotFound].
func (c *Client) BopUpdate(ctx context.Context, key string, bkey BKey, change ElementChange) error {
	return c.exec(ctx, "BopUpdate", bopUpdate(key, bkey, change))
}

func bopUpdate(key string, bkey BKey, change ElementChange) *command {
	cmd := arcus("bop update", key, replyUpdated).bkey(bkey).
		require(change.Op != "" || change.Offset == 0, "an Offset needs an Op")
	switch {
	case change.RemoveEFlag:
		cmd.require(change.Op == "" && len(change.EFlag) == 0, "an eflag cannot be both removed and changed").word("0")
	case change.Op != "":
		cmd.eflagOffset(change.Offset, len(change.EFlag)).bitwise(change.Op, change.EFlag)
	default:
		cmd.eflag(change.EFlag)
	}
	if change.Value == nil {
		return cmd.int(-1).end()
	}
	return cmd.int(len(change.Value)).data(change.Value)
}

// BopDelete removes the elements that q selects, or returns [ErrElementNotFound].
// The query cannot have an Offset.
func (c *Client) BopDelete(ctx context.Context, key string, q Query, ifEmpty IfEmpty) error {
	return c.exec(ctx, "BopDelete", bopDelete(key, q, ifEmpty))
}

func bopDelete(key string, q Query, ifEmpty IfEmpty) *command {
	return arcus("bop delete", key, replyDeleted).require(q.Offset == 0, "a delete takes no Offset").
		selection(q).count(q.Count).dropping(ifEmpty).end()
}

// BopIncr adds delta, which cannot be 0, to an element's decimal number, and
// returns the sum. With a nil initial, a missing element is [ErrElementNotFound].
func (c *Client) BopIncr(ctx context.Context, key string, bkey BKey, delta uint64, initial *Initial) (uint64, error) {
	return c.number(ctx, "BopIncr", bopArithmetic("bop incr", key, bkey, delta, initial))
}

// BopDecr is like BopIncr, but subtracts and stops at 0.
func (c *Client) BopDecr(ctx context.Context, key string, bkey BKey, delta uint64, initial *Initial) (uint64, error) {
	return c.number(ctx, "BopDecr", bopArithmetic("bop decr", key, bkey, delta, initial))
}

func bopArithmetic(verb, key string, bkey BKey, delta uint64, initial *Initial) *command {
	cmd := arcus(verb, key, replyNumber).bkey(bkey).require(delta > 0, "the delta must not be 0").uint(delta)
	if initial != nil {
		cmd.uint(initial.Value).eflag(initial.EFlag)
	}
	return cmd.end()
}

// BopGet returns the elements that q selects.
func (c *Client) BopGet(ctx context.Context, key string, q Query) (Elements, error) {
	return do(ctx, c, "BopGet", arcus("bop get", key, replyBlock).query(q).read().end(), parseElements)
}

// BopTake is BopGet, and removes what it returns.
func (c *Client) BopTake(ctx context.Context, key string, q Query, ifEmpty IfEmpty) (Elements, error) {
	return do(ctx, c, "BopTake", arcus("bop get", key, replyBlock).query(q).taking(ifEmpty).end(), parseElements)
}

// BopCount counts the elements that q selects. It cannot have an Offset or a Count.
func (c *Client) BopCount(ctx context.Context, key string, q Query) (int, error) {
	n, err := c.number(ctx, "BopCount", arcus("bop count", key, replyCount).
		require(q.Offset == 0 && q.Count == 0, "a count takes no Offset or Count").selection(q).read().end())
	return int(n), err
}

// BopPosition returns the position of bkey in a b+tree, or [ErrElementNotFound].
func (c *Client) BopPosition(ctx context.Context, key string, bkey BKey, order Order) (int, error) {
	n, err := c.number(ctx, "BopPosition", arcus("bop position", key, replyPosition).bkey(bkey).order(order).read().end())
	return int(n), err
}

// BopGetByPosition returns the elements from one position to another, inclusive
// and in that direction.
func (c *Client) BopGetByPosition(ctx context.Context, key string, order Order, from, to int) (Elements, error) {
	cmd := arcus("bop gbp", key, replyBlock).require(from >= 0 && to >= 0, "a position must not be negative")
	return do(ctx, c, "BopGetByPosition", cmd.order(order).span(from, to).read().end(), parseElements)
}

// BopNeighbors returns the element with the given bkey and up to count, at most
// 100, on each side of it; or [ErrElementNotFound].
func (c *Client) BopNeighbors(ctx context.Context, key string, bkey BKey, order Order, count int) (Neighbors, error) {
	return do(ctx, c, "BopNeighbors", arcus("bop pwg", key, replyBlock).bkey(bkey).order(order).count(count).read().end(), parseNeighbors)
}

// element reads "<bkey> [<eflag>] <bytes> <data>".
func (r *reader) element() Element {
	e := Element{BKey: r.bkey(r.word())}
	word := r.word()
	e.EFlag = r.hex(word)
	if e.EFlag != nil {
		word = r.word()
	}
	e.Value = r.value(word)
	return e
}

func (r *reader) elements(line []byte) (e Elements, err error) {
	e.Flags, e.Trimmed, err = r.block(line, func() { e.Elements = append(e.Elements, r.element()) })
	return e, err
}

func parseElements(in *reader) (Elements, error) {
	e, err := in.elements(in.line())
	if errors.Is(err, ErrOutOfRange) { // Nothing matched, and the range reached the trimmed region.
		return Elements{Trimmed: true}, nil
	}
	return e, err
}

func parseTrimmed(in *reader) (Elements, error) {
	line := in.line()
	if _, ok := after(line, "VALUE "); ok {
		return in.elements(line)
	}
	_, err := in.status(line, replyStored)
	return Elements{}, err
}

func parseNeighbors(in *reader) (Neighbors, error) {
	line := in.line()
	header, ok := after(line, "VALUE ")
	if !ok {
		return Neighbors{}, in.failure(line)
	}
	n := Neighbors{Position: in.int(header.next()), Flags: in.flags(header.next())}
	count := in.int(header.next())
	n.Index = in.int(header)
	if n.Index >= count {
		in.malformed("an index beyond the elements", line)
	}
	in.times(count, func() { n.Elements = append(n.Elements, in.element()) })
	in.expect(in.line(), "END")
	return n, nil
}
