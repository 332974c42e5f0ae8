//go:build integration

package stress

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/tests/wait"
)

// keys returns up to so many distinct keys of a kind.
func (c *client) keys(kind byte, most int) []string {
	keys := make([]string, 1+c.IntN(most))
	for i := range keys {
		keys[i] = c.key(kind)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// withKeys puts the two words that announce a list of keys into a line, and the list after it.
func withKeys(format string, keys []string) string {
	list := strings.Join(keys, " ")
	return lines(format+"|%s|", fmt.Sprint(len(list), " ", len(keys)), list)
}

func (c *client) getMany() error {
	keys := c.keys(plainKey, min(300, 4<<20/c.valueBytes))
	request := pick(&c.generator, withKeys("mget %s", keys), lines("get %s|", strings.Join(keys, " ")))
	got, err := c.master.ask(request)
	if err != nil {
		return err
	}
	var want strings.Builder
	for _, key := range keys {
		if !strings.HasPrefix(got[min(want.Len(), len(got)):], "VALUE "+key+" ") {
			c.drop(key)
		} else if it := c.items[key]; it != nil {
			want.WriteString(it.hit(key))
		}
	}
	return c.compare(request, got, want.String()+"END\r\n")
}

// askTrees sends a command on many trees, and drops those that the reply calls missing.
func (c *client) askTrees(request string, keys []string) (string, error) {
	got, err := c.master.ask(request)
	for _, key := range keys {
		if strings.Contains(got, key+" "+notFound) {
			c.drop(key)
		}
	}
	return got, err
}

func (c *client) getTrees() error {
	keys, count := c.keys(treeKey, 30), 1+c.IntN(50)
	scan, choose := c.generator.scan()
	request := withKeys("bop mget %s "+scan+" "+strconv.Itoa(count), keys)
	got, err := c.askTrees(request, keys)
	if err != nil {
		return err
	}
	var want strings.Builder
	for _, key := range keys {
		want.WriteString("VALUE " + key + " ")
		if it := c.items[key]; it == nil {
			want.WriteString(notFound)
		} else if found := it.at(firstOf(count, choose)(it, got)); len(found) == 0 {
			want.WriteString(noElement)
		} else {
			want.WriteString(lines("OK 0 %d|%s", len(found), linesOf("ELEMENT ", found)))
		}
	}
	return c.compare(request, got, want.String()+"END\r\n")
}

func (c *client) mergeTrees() error {
	type match struct {
		key string
		element
	}
	keys, count, from := c.keys(treeKey, 50), 1+c.IntN(300), c.name()
	request := withKeys("bop smget %s "+from+"..9999 "+strconv.Itoa(count)+" unique", keys)
	got, err := c.askTrees(request, keys)
	if err != nil {
		return err
	}
	var matches []match
	var missed []string
	for _, key := range keys {
		it := c.items[key]
		if it == nil {
			missed = append(missed, key+" "+notFound)
			continue
		}
		first, _ := it.find(from)
		for _, e := range it.elements[first:] {
			matches = append(matches, match{key, e})
		}
	}
	slices.SortFunc(matches, func(a, b match) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.key, b.key)) })
	matches = slices.CompactFunc(matches, func(a, b match) bool { return a.name == b.name })
	matches = matches[:min(count, len(matches))]
	var merged strings.Builder
	for _, m := range matches {
		merged.WriteString(m.key + " 0 " + m.line())
	}
	return c.compare(request, got, lines("ELEMENTS %d|%sMISSED_KEYS %d|%sTRIMMED_KEYS 0|END|", len(matches), &merged, len(missed), strings.Join(missed, "")))
}

// listing checks that a listing names each of the client's keys once at most, and none that is gone.
type listing map[string]bool

func (c *client) list(seen listing, key string) error {
	if !strings.HasPrefix(key, c.prefix+":") {
		return nil
	}
	if c.items[key] == nil || seen[key] {
		return fmt.Errorf("a listing has %s, which is gone or was listed before (%t)", key, seen[key])
	}
	seen[key] = true
	c.Listed++
	return nil
}

// conclude drops every key that a complete listing lacks. If the listing has
// skipped one, its next read will fail.
func (c *client) conclude(seen listing) {
	for key := range c.items {
		if !seen[key] {
			c.drop(key)
		}
	}
}

func (c *client) scan() error {
	seen := listing{}
	for cursor := "0"; ; {
		request := lines("scan key %s count 2000 match %s:*|", cursor, c.prefix)
		got, err := c.master.ask(request)
		if err != nil {
			return err
		}
		var keys int
		page := strings.Split(got, "\r\n")
		if _, err := fmt.Sscanf(page[0], "KEYS %d %s", &keys, &cursor); err != nil || len(page) != keys+3 {
			return mismatch(request, got, "a page")
		}
		for _, line := range page[1 : 1+keys] {
			key, _, _ := strings.Cut(line, " ")
			if err := c.list(seen, key); err != nil {
				return err
			}
		}
		if cursor == "0" {
			c.conclude(seen)
			return nil
		}
	}
}

func (c *client) metadump() error {
	const request = "lru_crawler metadump all\r\n"
	got, err := c.master.ask(request)
	if err != nil {
		return err
	}
	if !strings.HasSuffix(got, "END\r\n") {
		return mismatch(request, got, "a listing")
	}
	seen := listing{}
	for line := range strings.Lines(got) {
		if rest, ok := strings.CutPrefix(line, "key="); ok {
			encoded, _, _ := strings.Cut(rest, " ")
			key, err := url.PathUnescape(encoded)
			if err := cmp.Or(err, c.list(seen, key)); err != nil {
				return err
			}
		}
	}
	c.conclude(seen)
	return nil
}

// readReplica waits until the replica has all of the client's writes, and then
// reads whole items there. Each must be right or absent.
func (c *client) readReplica() error {
	if err := c.awaitReplica(); err != nil {
		return err
	}
	for range 40 {
		key := c.anyKey()
		// The replica's clock may reach the second of an expiry a moment later.
		if c.items[key] == nil && time.Since(c.dropped[key]) < 3*time.Second {
			continue
		}
		request, r := readWhole(key)
		got, err := c.replica.ask(request)
		if err != nil {
			return err
		}
		if absent, _ := r(nil, got); got != absent {
			want, _ := r(c.items[key], got)
			if err := c.compare(request, got, want); err != nil {
				return fmt.Errorf("on the replica: %w", err)
			}
			c.ReplicaHits++
		}
	}
	return nil
}

// awaitReplica writes a mark again and again, since any one may be evicted or flushed.
func (c *client) awaitReplica() error {
	key, mark := "mark:"+c.prefix, &item{value: strconv.FormatUint(c.Uint64(), 10)}
	for deadline := time.Now().Add(wait.Timeout); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if err := c.expect(lines("set %s 0 0 %d|%s|", key, len(mark.value), mark.value), "STORED\r\n"); err != nil {
			return err
		}
		if got, err := c.replica.ask(lines("get %s|", key)); err != nil || got == mark.hit(key)+"END\r\n" {
			return err
		}
	}
	return fmt.Errorf("the replica has not caught up in %v", wait.Timeout)
}

func readWhole(key string) (string, rule) {
	inOrder := selection("get", "", where(func(int, element) bool { return true }))
	switch kindOf(key) {
	case listKey:
		return lines("lop get %s 0..-1|", key), inOrder
	case setKey:
		return lines("sop get %s 0|", key), selection("get", "", anyOf(0))
	case mapKey:
		return lines("mop get %s 0 0|", key), selection("get", "", anyOf(0))
	case treeKey:
		return lines("bop get %s 0..9999|", key), inOrder
	default:
		return gets(key)
	}
}
