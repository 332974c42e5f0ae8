package client

import (
	"context"
	"errors"
)

const writesPerRequest = 500

// SetMulti stores any number of items, on all their owners at once. It is not
// atomic, and returns a [CommandError] for each item that failed. Of items with
// the same key, it sends only the last. If any item is invalid, it sends none.
func (c *Client) SetMulti(ctx context.Context, items []Item) error {
	writes := make(writeList, len(items))
	for i, item := range items {
		writes[i] = storage("set", item).data(item.Value)
	}
	_, err := writes.run(ctx, c, "SetMulti")
	return err
}

// DeleteMulti removes any number of keys as SetMulti stores them, and returns how
// many it removed. A missing key is no error.
func (c *Client) DeleteMulti(ctx context.Context, keys []string) (int, error) {
	writes := make(writeList, len(keys))
	for i, key := range keys {
		writes[i] = deletion(key)
	}
	return writes.run(ctx, c, "DeleteMulti")
}

// A writeList is independent commands, each answered with one line.
type writeList []*command

// run returns how many of the commands succeeded.
func (w writeList) run(ctx context.Context, c *Client, method string) (succeeded int, err error) {
	call := Call{Method: method, Keys: len(w)}
	if len(w) > 0 {
		call.Key = w[0].key
	}
	ctx, end := c.begin(ctx, call)
	defer func() { end(err) }()

	last := make(map[string]int, len(w))
	for i, cmd := range w {
		if cmd.err != nil {
			return 0, &CommandError{Index: i, Key: cmd.key, Err: cmd.err}
		}
		last[cmd.key] = i
	}
	// Two commands on one key could take different connections, and run in either order.
	var distinct writeList
	var keys []string
	for i, cmd := range w {
		if last[cmd.key] == i {
			distinct, keys = append(distinct, cmd), append(keys, cmd.key)
		}
	}
	b := batch[struct{}]{keys: keys, perRequest: writesPerRequest, encode: distinct.encode, parse: distinct.parse}
	var errs []error
	for i, a := range b.scatter(ctx, c) {
		if a.err == nil {
			succeeded++
		} else if !errors.Is(a.err, ErrNotFound) {
			errs = append(errs, &CommandError{Index: last[keys[i]], Key: keys[i], Err: a.err})
		}
	}
	return succeeded, join(errs)
}

func (w writeList) encode(indices []int) request {
	parts := make([]*command, len(indices))
	for j, i := range indices {
		parts[j] = w[i]
	}
	return together(parts...)
}

func (w writeList) parse(in *reader, indices []int, answers []answer[struct{}]) error {
	for j, i := range indices {
		_, err := w[i].parseStatus(in)
		if isRefusal(err) || in.err != nil {
			return err // It stands for the rest too.
		}
		answers[j] = answer[struct{}]{err: err, given: true}
		if w[i].losesStep(err) {
			in.fail(errOutOfStep)
			break
		}
	}
	return in.err
}
