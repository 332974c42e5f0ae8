package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
)

// The servers' limits for one request.
const (
	treesPerGet    = 200
	maxGetCount    = 50
	treesPerMerge  = 10000
	maxMergedCount = 2000
)

// BopGetMulti runs BopGet on many b+trees, with a Count of 1 to 50. Missing keys
// are left out. For any other key that fails it returns a [CommandError], beside
// the results for the rest.
func (c *Client) BopGetMulti(ctx context.Context, keys []string, q Query) (_ map[string]Elements, err error) {
	ctx, end := c.begin(ctx, callOn("BopGetMulti", keys...))
	defer func() { end(err) }()
	args := newCommand("", replyBlock).require(q.Count >= 1 && q.Count <= maxGetCount, "the Count must be 1 to 50").query(q)
	list, err := newKeyList(keys)
	if err = cmp.Or(args.err, err); err != nil {
		return nil, err
	}
	b := treeBatch("bop mget", list, treesPerGet, args, parseTrees)
	return hits(list, b.scatter(ctx, c))
}

func treeBatch[T any](verb string, list keyList, perRequest int, args *command, parse func(*reader, []string, []answer[T]) error) batch[T] {
	return batch[T]{
		keys: list.keys, perRequest: perRequest, readOnly: true,
		encode: func(indices []int) request {
			keys := list.pick(indices)
			cmd := newCommand(verb, replyBlock).need(arcusCommands).allowFor(keys...)
			names := cmd.nameList(keys)
			return cmd.text(string(args.wire)).data(names).request
		},
		parse: func(in *reader, indices []int, answers []answer[T]) error {
			return parse(in, list.pick(indices), answers)
		},
	}
}

func parseTrees(in *reader, keys []string, answers []answer[Elements]) error {
	index := indexKeys(keys)
	line := in.line()
	if _, ok := after(line, "VALUE "); !ok && string(line) != "END" {
		return in.failure(line)
	}
	for ; in.err == nil && string(line) != "END"; line = in.line() {
		header, ok := after(line, "VALUE ")
		if !ok {
			return in.interruption(line)
		}
		j := index.find(in, header.next())
		tree, err := parseTree(in, header)
		answers[j] = answer[Elements]{tree, err, in.err == nil}
	}
	return ErrNotFound
}

// parseTree reads one key's entry, whose header is at its status.
func parseTree(in *reader, header words) (tree Elements, err error) {
	status := header
	switch string(header.next()) {
	case "NOT_FOUND_ELEMENT":
		return tree, nil
	case "OUT_OF_RANGE":
		return Elements{Trimmed: true}, nil
	case "TRIMMED":
		tree.Trimmed = true
	case "OK":
	default:
		return tree, in.entryFailure(status)
	}
	tree.Flags = in.flags(header.next())
	in.times(in.int(header), func() {
		in.expect(in.word(), "ELEMENT")
		tree.Elements = append(tree.Elements, in.element())
	})
	return tree, nil
}

// Duplicates says what a merge does with elements of different trees that share a bkey.
type Duplicates bool

// The two choices.
const (
	KeepDuplicates Duplicates = false
	SkipDuplicates Duplicates = true // Keeps the first of each bkey.
)

// Merged is the result of [Client.BopSortMerge].
type Merged struct {
	Elements []MergedElement
	// Missed gives the trees that took no part, and why: [ErrNotFound],
	// [ErrUnreadable], or [ErrOutOfRange] if the range begins where it was trimmed.
	Missed map[string]error
	// Trimmed gives the trees that overflow has cut short within the part of the
	// range that was read, each with its last bkey before the cut.
	Trimmed map[string]BKey
}

// A MergedElement is an element and the tree that holds it.
type MergedElement struct {
	Element
	Key   string
	Flags uint32
}

// A treeShare is one tree's part of a node's merge.
type treeShare struct {
	elements []MergedElement
	missed   error
	cutAt    *BKey
}

// BopSortMerge reads many b+trees as one, in the order of bkey and then key, both
// reversed for a downward range. It is the protocol's smget. The Count must be at
// least 1, and with the Offset at most 2,000. If any node fails there is no
// result, since the rest would not be the true first Count.
func (c *Client) BopSortMerge(ctx context.Context, keys []string, q Query, duplicates Duplicates) (_ Merged, err error) {
	ctx, end := c.begin(ctx, callOn("BopSortMerge", keys...))
	defer func() { end(err) }()
	// Any node may hold all the elements, the skipped ones too.
	args := newCommand("", replyBlock).
		require(q.Count >= 1 && q.Offset >= 0 && q.Count <= maxMergedCount-q.Offset, "the Count must be at least 1, and with the Offset at most 2,000").
		selection(q).count(q.Offset+q.Count).
		wordIf(duplicates == KeepDuplicates, "duplicate").wordIf(duplicates == SkipDuplicates, "unique")
	list, err := newKeyList(keys)
	if err = cmp.Or(args.err, err); err != nil {
		return Merged{}, err
	}
	b := treeBatch("bop smget", list, treesPerMerge, args, parseMerge)
	answers := b.scatter(ctx, c)
	if i := slices.IndexFunc(answers, func(a answer[treeShare]) bool { return a.err != nil }); i >= 0 {
		return Merged{}, answers[i].err
	}
	return merge(list.keys, answers, q, duplicates), nil
}

func merge(keys []string, shares []answer[treeShare], q Query, duplicates Duplicates) Merged {
	direction := 1
	if q.From.compare(q.To) > 0 {
		direction = -1
	}
	var all []MergedElement
	for _, share := range shares {
		all = append(all, share.value.elements...)
	}
	slices.SortFunc(all, func(a, b MergedElement) int {
		return direction * cmp.Or(a.BKey.compare(b.BKey), strings.Compare(a.Key, b.Key))
	})
	if duplicates == SkipDuplicates {
		all = slices.CompactFunc(all, func(a, b MergedElement) bool { return a.BKey == b.BKey })
	}
	m := Merged{Missed: map[string]error{}, Trimmed: map[string]BKey{}}
	end := q.Offset + q.Count
	m.Elements = append(m.Elements, all[min(q.Offset, len(all)):min(end, len(all))]...)
	for i, share := range shares {
		if share.value.missed != nil {
			m.Missed[keys[i]] = share.value.missed
		}
		// A tree trimmed at or past the last element wanted does not affect the result.
		if cut := share.value.cutAt; cut != nil && (len(all) < end || direction*cut.compare(all[end-1].BKey) < 0) {
			m.Trimmed[keys[i]] = *cut
		}
	}
	return m
}

func parseMerge(in *reader, keys []string, answers []answer[treeShare]) error {
	index := indexKeys(keys)
	line := in.line()
	count, ok := after(line, "ELEMENTS ")
	if !ok {
		return in.failure(line)
	}
	in.times(in.int(count), func() {
		j := index.find(in, in.word())
		e := MergedElement{Key: keys[j], Flags: in.flags(in.word()), Element: in.element()}
		answers[j].value.elements = append(answers[j].value.elements, e)
	})
	in.section("MISSED_KEYS", func(entry words) {
		a := &answers[index.find(in, entry.next())]
		var moved *redirect
		if cause := in.entryFailure(entry); errors.As(cause, &moved) {
			a.err = moved
		} else {
			a.value.missed = cause
		}
	})
	in.section("TRIMMED_KEYS", func(entry words) {
		j := index.find(in, entry.next())
		answers[j].value.cutAt = new(in.bkey(entry))
	})
	if last := in.line(); string(last) != "DUPLICATED" {
		in.expect(last, "END")
	}
	for j := range answers {
		answers[j].given = in.err == nil
	}
	return in.err
}

// section reads "<title> <n>" and n lines.
func (r *reader) section(title string, entry func(words)) {
	header := words(r.line())
	r.expect(header.next(), title)
	r.times(r.int(header), func() { entry(r.line()) })
}
