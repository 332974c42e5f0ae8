package client

import (
	"context"
	"math"
	"time"
)

// An Item is a key and its value.
type Item struct {
	Key   string
	Value []byte
	// Flags are stored with the value, and mean nothing to the server. To the Java
	// client, 0 marks a UTF-8 string.
	Flags uint32
	// TTL is how long a stored item lives, rounded up to a second. Zero is for ever,
	// but [Client.CompareAndSwap] takes it to keep the item's lifetime. See also
	// [Forever] and [Sticky]. Reads leave it zero.
	TTL time.Duration
	// CAS identifies the version that was read, for [Client.CompareAndSwap].
	CAS uint64
}

const keysPerGet = 500

// Get returns the item under key, or [ErrNotFound].
func (c *Client) Get(ctx context.Context, key string) (Item, error) {
	cmd := keyed("gets", key, replyBlock).read().end()
	return do(ctx, c, "Get", cmd, cmd.parseItem)
}

// GetAndTouch is Get, and also gives the item a new TTL. Arcus does not support it.
func (c *Client) GetAndTouch(ctx context.Context, key string, ttl time.Duration) (Item, error) {
	cmd := newCommand("gats", replyBlock).ttl(ttl).withKey(key).end()
	return do(ctx, c, "GetAndTouch", cmd, cmd.parseItem)
}

// GetMulti asks all the keys' owners at once, and returns the items found. If some
// nodes fail, it returns the others' items and a [CommandError] for each key lost.
func (c *Client) GetMulti(ctx context.Context, keys []string) (_ map[string]Item, err error) {
	ctx, end := c.begin(ctx, callOn("GetMulti", keys...))
	defer func() { end(err) }()
	list, err := newKeyList(keys)
	if err != nil {
		return nil, err
	}
	b := batch[Item]{
		keys: list.keys, perRequest: keysPerGet, readOnly: true,
		encode: func(indices []int) request {
			cmd := newCommand("gets", replyBlock)
			for _, key := range list.pick(indices) {
				cmd.allowFor(key).word(key)
			}
			return cmd.end().request
		},
		parse: func(in *reader, indices []int, answers []answer[Item]) error {
			return parseItems(in, list.pick(indices), answers)
		},
	}
	return hits(list, b.scatter(ctx, c))
}

func (c *command) parseItem(in *reader) (Item, error) {
	item, err := c.parseItemOrLease(in)
	if isLeaseCAS(item.CAS) {
		return Item{}, ErrNotFound
	}
	return item, err
}

func (c *command) parseItemOrLease(in *reader) (Item, error) {
	line := in.line()
	if header, ok := after(line, "VALUE "); ok {
		in.expect(header.next(), c.key)
		item := in.item(c.key, header)
		in.expect(in.line(), "END")
		return item, nil
	}
	if string(line) == "END" {
		return Item{}, ErrNotFound
	}
	err := in.failure(line)
	if _, moved := err.(*redirect); moved { //nolint:errorlint // reader.failure returns unwrapped errors.
		in.expect(in.line(), c.key)
		in.expect(in.line(), "END")
	}
	return Item{}, err
}

// item reads the rest of a hit, whose header is at "<flags> <bytes> <cas>".
func (r *reader) item(key string, header words) Item {
	flags, length := r.flags(header.next()), header.next()
	cas := r.number(header, math.MaxUint64)
	return Item{Key: key, Flags: flags, CAS: cas, Value: r.value(length)}
}

func parseItems(in *reader, keys []string, answers []answer[Item]) error {
	index := indexKeys(keys)
	for first := true; in.err == nil; first = false {
		line := in.line()
		header, isHit := after(line, "VALUE ")
		_, isRedirect := after(line, "NOT_MY_KEY ")
		switch {
		case isHit:
			j := index.find(in, header.next())
			item := in.item(keys[j], header)
			answers[j] = answer[Item]{value: item, given: in.err == nil}
			if isLeaseCAS(item.CAS) {
				answers[j].err = ErrNotFound
			}
		case isRedirect:
			parseMovedKeys(in, index, in.failure(line), answers)
			return ErrNotFound
		case string(line) == "END":
			return ErrNotFound
		case first:
			return in.failure(line)
		default:
			return in.interruption(line)
		}
	}
	return in.err
}

// parseMovedKeys reads the keys that follow a redirect, up to END.
func parseMovedKeys(in *reader, index keyIndex, moved error, answers []answer[Item]) {
	if j, asked := index["END"]; asked && !answers[j].given {
		in.malformed("cannot tell a moved key from the end of the reply", []byte("END"))
	}
	for line := in.line(); in.err == nil && string(line) != "END"; line = in.line() {
		j := index.find(in, line)
		answers[j] = answer[Item]{err: moved, given: in.err == nil}
	}
}

func storage(verb string, item Item) *command {
	return keyed(verb, item.Key, replyStored).uint(uint64(item.Flags)).ttl(item.TTL).uint(uint64(len(item.Value)))
}

// Set stores item.
func (c *Client) Set(ctx context.Context, item Item) error {
	return c.exec(ctx, "Set", storage("set", item).data(item.Value))
}

// Add stores item if its key is free, and otherwise returns [ErrNotStored].
func (c *Client) Add(ctx context.Context, item Item) error {
	return c.exec(ctx, "Add", storage("add", item).data(item.Value))
}

// Replace stores item if its key is taken, and otherwise returns [ErrNotStored].
func (c *Client) Replace(ctx context.Context, item Item) error {
	return c.exec(ctx, "Replace", storage("replace", item).data(item.Value))
}

// Append adds value to the end of key's, or returns [ErrNotStored] if it has none.
func (c *Client) Append(ctx context.Context, key string, value []byte) error {
	return c.exec(ctx, "Append", storage("append", Item{Key: key, Value: value}).data(value))
}

// Prepend adds value to the start of key's, or returns [ErrNotStored] if it has none.
func (c *Client) Prepend(ctx context.Context, key string, value []byte) error {
	return c.exec(ctx, "Prepend", storage("prepend", Item{Key: key, Value: value}).data(value))
}

// Delete removes key's item, of any type, or returns [ErrNotFound].
func (c *Client) Delete(ctx context.Context, key string) error {
	return c.exec(ctx, "Delete", deletion(key))
}

func deletion(key string) *command {
	// memcached takes a last word "noreply" for the option, even if it is the key.
	return keyed("delete", key, replyDeleted).wordIf(key == "noreply", "0").end()
}

// Touch gives key's item, of any type, a new TTL, or returns [ErrNotFound].
func (c *Client) Touch(ctx context.Context, key string, ttl time.Duration) error {
	return c.exec(ctx, "Touch", keyed("touch", key, replyTouched).ttl(ttl).end())
}

// Incr adds delta to the decimal number under key, wrapping at 2^64, and returns
// the sum, or [ErrNotFound].
func (c *Client) Incr(ctx context.Context, key string, delta uint64) (uint64, error) {
	return c.number(ctx, "Incr", keyed("incr", key, replyNumber).uint(delta).end())
}

// Decr is like Incr, but subtracts and stops at 0.
func (c *Client) Decr(ctx context.Context, key string, delta uint64) (uint64, error) {
	return c.number(ctx, "Decr", keyed("decr", key, replyNumber).uint(delta).end())
}

// IncrOrCreate is Incr, but on a miss it stores and returns initial, without the
// delta, with flags 0 and the given TTL. memcached does not support it.
func (c *Client) IncrOrCreate(ctx context.Context, key string, delta, initial uint64, ttl time.Duration) (uint64, error) {
	return c.number(ctx, "IncrOrCreate", arcus("incr", key, replyNumber).uint(delta).uint(0).ttl(ttl).uint(initial).end())
}

// DecrOrCreate is to Decr as IncrOrCreate is to Incr.
func (c *Client) DecrOrCreate(ctx context.Context, key string, delta, initial uint64, ttl time.Duration) (uint64, error) {
	return c.number(ctx, "DecrOrCreate", arcus("decr", key, replyNumber).uint(delta).uint(0).ttl(ttl).uint(initial).end())
}

func (c *Client) number(ctx context.Context, method string, cmd *command) (uint64, error) {
	return do(ctx, c, method, cmd, cmd.parseStatus)
}
