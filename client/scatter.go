package client

import (
	"context"
	"errors"
	"slices"
)

// A batch is many commands, or one command on many keys, to be split by owner.
// Everything is tracked by index into keys, since a key may appear twice.
type batch[T any] struct {
	keys       []string
	perRequest int // The most indices that one request may carry.
	readOnly   bool

	// encode builds the request for the given indices, afresh for each attempt.
	encode func(indices []int) request
	// parse reads its reply into answers, which runs parallel to indices. The error
	// it returns stands for every answer that it has not marked as given. It may
	// run after the caller has gone, so it must not touch the caller's memory.
	parse func(in *reader, indices []int, answers []answer[T]) error
}

type answer[T any] struct {
	value T
	err   error
	given bool
}

func (a answer[T]) unconfirmed() bool {
	e, ok := errors.AsType[*ServerError](a.err)
	return ok && e.mayBeOutage() && !e.noMaster()
}

// A part is one node's share of one attempt, with its own indices and answers.
type part[T any] struct {
	indices []int
	answers []answer[T]
	call    call
}

// scatter sends each node its share at once, and then regroups and resends
// whatever was refused or redirected. It returns an answer for each key.
func (b *batch[T]) scatter(ctx context.Context, c *Client) []answer[T] {
	final := make([]answer[T], len(b.keys))
	pending := make([]int, len(b.keys))
	for i := range pending {
		pending[i] = i
	}
	named := map[string]string{} // Owners are noted by key, so that its commands stay together.
	retry := c.newRetry(b.readOnly)
	for len(pending) > 0 {
		parts, err := b.send(ctx, &retry, pending, named)
		if err != nil {
			for _, i := range pending {
				final[i].err = giveUp(err, final[i].err)
			}
			break
		}
		pending = nil
		for _, p := range parts {
			pending = append(pending, b.collect(ctx, &retry, p, named, final)...)
		}
		slices.Sort(pending) // Keeps each key's commands in order.
	}
	return final
}

func (b *batch[T]) send(ctx context.Context, retry *retry, pending []int, named map[string]string) ([]*part[T], error) {
	if err := retry.begin(ctx); err != nil {
		return nil, err
	}
	shares := map[*group][]int{}
	for _, i := range pending {
		g := retry.view.groupOf(b.keys[i], named[b.keys[i]])
		if g == nil {
			return nil, errNoNodes
		}
		shares[g] = append(shares[g], i)
	}
	var parts []*part[T]
	for g, share := range shares {
		for indices := range slices.Chunk(share, b.perRequest) {
			p := &part[T]{indices: indices, answers: make([]answer[T], len(indices))}
			p.call.request = b.encode(indices)
			p.call.parse = func(in *reader) error { return b.parse(in, indices, p.answers) }
			g.choose(retry.preference).submit(&p.call, b.keys[indices[0]])
			parts = append(parts, p)
		}
	}
	return parts, nil
}

// collect waits for p, files its answers in final, and returns the indices to resend.
// For those, final holds the reason until the next attempt.
func (b *batch[T]) collect(ctx context.Context, retry *retry, p *part[T], named map[string]string, final []answer[T]) (again []int) {
	n := p.call.node
	finished, callErr := p.call.wait(ctx, retry.leaving(n))
	// Once any write's fate is unknown nothing is resent, since an earlier write on
	// its key could land behind it.
	lost := !b.readOnly && (errors.Is(callErr, ErrOutcomeUnknown) || finished && slices.ContainsFunc(p.answers, answer[T].unconfirmed))
	for j, i := range p.indices {
		a := answer[T]{err: callErr}
		if finished && p.answers[j].given { // Until it has finished, the answers are the connection's.
			a = p.answers[j]
		}
		if a.err == nil {
			retry.served(n)
		} else {
			owner := named[b.keys[i]]
			a.err = retry.judge(n, b.keys[i], &owner, a.err)
			switch {
			case a.err != nil:
			case lost:
				a.err = notExecuted(retry.lastCause)
			default:
				a.err, named[b.keys[i]] = retry.lastCause, owner
				again = append(again, i)
			}
		}
		final[i] = a
	}
	return again
}

// A keyList is the distinct keys of a read on many keys.
type keyList struct {
	keys    []string
	mention []int // Where the caller first named each.
}

func newKeyList(keys []string) (keyList, error) {
	var list keyList
	seen := make(map[string]bool, len(keys))
	for i, key := range keys {
		if err := checkKey(key); err != nil {
			return list, &CommandError{Index: i, Key: key, Err: err}
		}
		if !seen[key] {
			seen[key] = true
			list.keys, list.mention = append(list.keys, key), append(list.mention, i)
		}
	}
	return list, nil
}

func (l keyList) pick(indices []int) []string {
	keys := make([]string, len(indices))
	for j, i := range indices {
		keys[j] = l.keys[i]
	}
	return keys
}

// hits maps the keys that were found to their values, and joins the failures.
func hits[T any](l keyList, answers []answer[T]) (map[string]T, error) {
	found := make(map[string]T, len(answers))
	var errs []error
	for i, a := range answers {
		if a.err == nil {
			found[l.keys[i]] = a.value
		} else if !errors.Is(a.err, ErrNotFound) {
			errs = append(errs, &CommandError{Index: l.mention[i], Key: l.keys[i], Err: a.err})
		}
	}
	return found, join(errs)
}

// A keyIndex finds a key of a reply among those that were asked for.
type keyIndex map[string]int

func indexKeys(keys []string) keyIndex {
	index := make(keyIndex, len(keys))
	for j, key := range keys {
		index[key] = j
	}
	return index
}

// find returns key's place. A key that was not asked for breaks the stream,
// and gives 0.
func (x keyIndex) find(in *reader, key []byte) int {
	j, ok := x[string(key)]
	if !ok {
		in.malformed("a key that was not asked for", key)
	}
	return j
}
