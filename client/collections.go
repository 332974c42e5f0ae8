package client

import (
	"context"
	"errors"
)

// IfEmpty says what becomes of a collection when a command removes its last element.
type IfEmpty bool

// The two choices.
const (
	KeepEmpty IfEmpty = false
	DropEmpty IfEmpty = true
)

// Values is what a read of a list or a set returns. A read that selects nothing
// gives no values, and no error.
type Values struct {
	Flags  uint32
	Values [][]byte
}

// Fields is what a read of a map returns.
type Fields struct {
	Flags  uint32
	Values map[string][]byte
}

func (c *command) dropping(ifEmpty IfEmpty) *command { return c.wordIf(ifEmpty == DropEmpty, "drop") }

// taking makes a get remove what it returns.
func (c *command) taking(ifEmpty IfEmpty) *command {
	return c.wordIf(ifEmpty == KeepEmpty, "delete").dropping(ifEmpty)
}

func (c *Client) create(ctx context.Context, method, verb, key string, options CreateOptions) error {
	return c.exec(ctx, method, arcus(verb, key, replyCreated).attributes(options).end())
}

// LopCreate makes an empty list, or returns [ErrExists].
func (c *Client) LopCreate(ctx context.Context, key string, options CreateOptions) error {
	return c.create(ctx, "LopCreate", "lop create", key, options)
}

// LopInsert puts value at index in a list: 0 prepends, and -1 appends.
func (c *Client) LopInsert(ctx context.Context, key string, index int, value []byte, create *CreateOptions) error {
	return c.exec(ctx, "LopInsert", lopInsert(key, index, value, create))
}

func lopInsert(key string, index int, value []byte, create *CreateOptions) *command {
	return arcus("lop insert", key, replyStored).int(index).int(len(value)).creating(create).data(value)
}

// LopDelete removes the elements that LopGet would return, or returns [ErrElementNotFound].
func (c *Client) LopDelete(ctx context.Context, key string, from, to int, ifEmpty IfEmpty) error {
	return c.exec(ctx, "LopDelete", lopDelete(key, from, to, ifEmpty))
}

func lopDelete(key string, from, to int, ifEmpty IfEmpty) *command {
	return arcus("lop delete", key, replyDeleted).span(from, to).dropping(ifEmpty).end()
}

// LopGet returns a list's elements from one index to another, inclusive and in
// that direction. Negative indices count from the end, so 0 to -1 is everything.
func (c *Client) LopGet(ctx context.Context, key string, from, to int) (Values, error) {
	return do(ctx, c, "LopGet", arcus("lop get", key, replyBlock).span(from, to).read().end(), parseValues)
}

// LopTake is LopGet, and removes what it returns.
func (c *Client) LopTake(ctx context.Context, key string, from, to int, ifEmpty IfEmpty) (Values, error) {
	return do(ctx, c, "LopTake", arcus("lop get", key, replyBlock).span(from, to).taking(ifEmpty).end(), parseValues)
}

// SopCreate makes an empty set, or returns [ErrExists].
func (c *Client) SopCreate(ctx context.Context, key string, options CreateOptions) error {
	return c.create(ctx, "SopCreate", "sop create", key, options)
}

// SopInsert adds value to a set, or returns [ErrElementExists].
func (c *Client) SopInsert(ctx context.Context, key string, value []byte, create *CreateOptions) error {
	return c.exec(ctx, "SopInsert", sopInsert(key, value, create))
}

func sopInsert(key string, value []byte, create *CreateOptions) *command {
	return arcus("sop insert", key, replyStored).int(len(value)).creating(create).data(value)
}

// SopDelete removes value from a set, or returns [ErrElementNotFound].
func (c *Client) SopDelete(ctx context.Context, key string, value []byte, ifEmpty IfEmpty) error {
	return c.exec(ctx, "SopDelete", sopDelete(key, value, ifEmpty))
}

func sopDelete(key string, value []byte, ifEmpty IfEmpty) *command {
	return arcus("sop delete", key, replyDeleted).int(len(value)).dropping(ifEmpty).data(value)
}

// SopExist reports whether a set holds value.
func (c *Client) SopExist(ctx context.Context, key string, value []byte) (bool, error) {
	n, err := c.number(ctx, "SopExist", sopExist(key, value))
	return n == 1, err
}

func sopExist(key string, value []byte) *command {
	return arcus("sop exist", key, replyExist).int(len(value)).read().data(value)
}

// SopGet returns count members of a set, at most 1,000, picked at random. A count
// of 0 returns them all.
func (c *Client) SopGet(ctx context.Context, key string, count int) (Values, error) {
	return do(ctx, c, "SopGet", arcus("sop get", key, replyBlock).count(count).read().end(), parseValues)
}

// SopTake is SopGet, and removes what it returns.
func (c *Client) SopTake(ctx context.Context, key string, count int, ifEmpty IfEmpty) (Values, error) {
	return do(ctx, c, "SopTake", arcus("sop get", key, replyBlock).count(count).taking(ifEmpty).end(), parseValues)
}

// MopCreate makes an empty map, or returns [ErrExists].
func (c *Client) MopCreate(ctx context.Context, key string, options CreateOptions) error {
	return c.create(ctx, "MopCreate", "mop create", key, options)
}

// MopInsert adds a field to a map, or returns [ErrElementExists]. A field is one
// word of at most 250 bytes.
func (c *Client) MopInsert(ctx context.Context, key, field string, value []byte, create *CreateOptions) error {
	return c.exec(ctx, "MopInsert", mopStore("mop insert", key, field, value, create))
}

// MopUpsert adds or replaces a field of a map.
func (c *Client) MopUpsert(ctx context.Context, key, field string, value []byte, create *CreateOptions) error {
	return c.exec(ctx, "MopUpsert", mopStore("mop upsert", key, field, value, create))
}

func mopStore(verb, key, field string, value []byte, create *CreateOptions) *command {
	return arcus(verb, key, replyStored).name("field", field).int(len(value)).creating(create).data(value)
}

// MopUpdate replaces a field of a map, or returns [ErrElementNotFound].
func (c *Client) MopUpdate(ctx context.Context, key, field string, value []byte) error {
	return c.exec(ctx, "MopUpdate", mopUpdate(key, field, value))
}

func mopUpdate(key, field string, value []byte) *command {
	return arcus("mop update", key, replyUpdated).name("field", field).int(len(value)).data(value)
}

// MopDelete removes one or more fields from a map, or returns
// [ErrElementNotFound] if it has none of them.
func (c *Client) MopDelete(ctx context.Context, key string, fields []string, ifEmpty IfEmpty) error {
	return c.exec(ctx, "MopDelete", mopDelete(key, fields, ifEmpty).requireFields(fields))
}

// MopDeleteAll removes every field from a map.
func (c *Client) MopDeleteAll(ctx context.Context, key string, ifEmpty IfEmpty) error {
	return c.exec(ctx, "MopDeleteAll", mopDelete(key, nil, ifEmpty))
}

func mopDelete(key string, fields []string, ifEmpty IfEmpty) *command {
	cmd := arcus("mop delete", key, replyDeleted)
	list := cmd.fieldList(fields)
	return cmd.dropping(ifEmpty).endWithList(list)
}

// MopGet returns those of the fields that a map has. With no fields it returns all.
func (c *Client) MopGet(ctx context.Context, key string, fields ...string) (Fields, error) {
	cmd := arcus("mop get", key, replyBlock).read()
	return do(ctx, c, "MopGet", cmd.endWithList(cmd.fieldList(fields)), parseFields)
}

// MopTake returns and removes one or more fields of a map.
func (c *Client) MopTake(ctx context.Context, key string, fields []string, ifEmpty IfEmpty) (Fields, error) {
	return do(ctx, c, "MopTake", mopTake(key, fields, ifEmpty).requireFields(fields), parseFields)
}

// MopTakeAll returns and removes every field of a map.
func (c *Client) MopTakeAll(ctx context.Context, key string, ifEmpty IfEmpty) (Fields, error) {
	return do(ctx, c, "MopTakeAll", mopTake(key, nil, ifEmpty), parseFields)
}

func mopTake(key string, fields []string, ifEmpty IfEmpty) *command {
	cmd := arcus("mop get", key, replyBlock)
	list := cmd.fieldList(fields)
	return cmd.taking(ifEmpty).endWithList(list)
}

// requireFields keeps a list that happens to be empty from removing everything.
func (c *command) requireFields(fields []string) *command {
	return c.require(len(fields) > 0, "no fields were named")
}

func (c *command) fieldList(fields []string) []byte {
	for _, field := range fields {
		c.checkName("field", field)
	}
	return c.nameList(fields)
}

func (c *command) endWithList(list []byte) *command {
	if len(list) == 0 {
		return c.end()
	}
	return c.data(list)
}

// block reads "VALUE <flags> <n>", given as line, then n elements and the closing line.
func (r *reader) block(line []byte, element func()) (flags uint32, trimmed bool, err error) {
	header, ok := after(line, "VALUE ")
	if !ok {
		if err = r.failure(line); errors.Is(err, ErrElementNotFound) {
			err = nil
		}
		return 0, false, err
	}
	flags = r.flags(header.next())
	r.times(r.int(header), element)
	switch last := r.line(); string(last) {
	case "END", "DELETED", "DELETED_DROPPED":
	case "TRIMMED":
		trimmed = true
	default:
		r.malformed("an unexpected line", last)
	}
	return flags, trimmed, nil
}

func parseValues(in *reader) (v Values, err error) {
	v.Flags, _, err = in.block(in.line(), func() { v.Values = append(v.Values, in.value(in.word())) })
	return v, err
}

func parseFields(in *reader) (f Fields, err error) {
	f.Values = map[string][]byte{}
	f.Flags, _, err = in.block(in.line(), func() {
		field := string(in.word())
		f.Values[field] = in.value(in.word())
	})
	return f, err
}
