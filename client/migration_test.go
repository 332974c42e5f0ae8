package client

import (
	"fmt"
	"math"
	"testing"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// share counts how many of a thousand keys c sends to s.
func share(c *Client, s *scripted) (n int) {
	for i := range 1000 {
		if c.Owner(fmt.Sprint("k", i)) == s.addr {
			n++
		}
	}
	return n
}

func TestOwnerlessRangesMoveTheRingStepByStep(t *testing.T) {
	const base, quarter = math.MaxUint32 - 5, 1 << 30
	stays, alters := always(t, "1"), always(t, "1")
	full := share(connectTo(t, stays, alters), alters)
	for _, joining := range []bool{true, false} {
		list := listing{members: plain(stays, alters), altering: plain(alters), joining: joining}
		if joining {
			list.members = plain(stays)
		}
		c := connectListed(t, list)
		movedKeys := func(quarters uint32) int {
			span := ring.Span{Start: base - quarters*quarter, End: base}
			if joining {
				span = ring.Span{Start: base, End: base + quarters*quarter}
			}
			c.router.redirected(c.router.view.Load(), span)
			if joining {
				return share(c, alters)
			}
			return full - share(c, alters)
		}
		c.router.redirected(c.router.view.Load(), ring.Span{})
		same(t, share(c, alters), map[bool]int{true: 0, false: full}[joining])
		first, half := movedKeys(1), movedKeys(2)
		if first <= 0 || half <= first || half >= full {
			t.Errorf("joining %v: %d, then %d, of %d keys moved", joining, first, half, full)
		}
		same(t, movedKeys(1), half) // A smaller range is old news.
		c.router.update(list)
		same(t, movedKeys(1), half) // Reading the lists again forgets nothing.
		same(t, movedKeys(4), full) // Equal points are the whole ring.
	}
}

func TestARangeBelongsToOneMigration(t *testing.T) {
	a, b := replying(t), replying(t)
	list := listing{members: plain(a), altering: plain(b), joining: true}
	c := connectListed(t, list)
	earlier := c.router.view.Load()
	c.router.redirected(earlier, ring.Span{Start: 1, End: 1})
	list.migrationID++
	c.router.update(list)
	c.router.redirected(earlier, ring.Span{Start: 1, End: 1})
	same(t, share(c, b), 0)

	list.members = plain(a, b) // It has finished, and is still in the alter list.
	c.router.update(list)
	same(t, share(c, b), share(connectTo(t, a, b), b))
}

func TestARedirectAheadOfZooKeeperIsRetried(t *testing.T) {
	a, b := always(t, wholeRing), replying(t, "1")
	c := connectListed(t, listing{members: plain(a)})
	wait := incrLater(t.Context(), c, keysOn(connectTo(t, a, b), b, 1)[0])
	eventually(t, "it was tried again", func() bool { return len(a.received()) > 1 })
	c.router.update(listing{members: plain(a), altering: plain(b), joining: true})
	increments(t, wait, 1)
}

func TestARedirectGoesToTheOwnerItNames(t *testing.T) {
	b := replying(t, "1", "VALUE k 0 1 1,v,END")
	a := replying(t, "NOT_MY_KEY 0 0 h", "NOT_MY_KEY 0 0 h,k,END")
	c := connectListed(t, listing{members: replicas("g", a), altering: replicas("h", b), joining: true, replicated: true})
	increments(t, incrLater(t.Context(), c, "k"), 1)
	item, err := c.Get(t.Context(), "k")
	matches(t, err, nil)
	same(t, string(item.Value), "v")
	ever, _ := a.connections()
	same(t, ever, 1)
}

func TestAFixedListCannotFollowARedirectToAStranger(t *testing.T) {
	stranger := replying(t)
	_, err := connectTo(t, replying(t, wholeRing+" "+stranger.addr)).Incr(t.Context(), "k", 1)
	matches(t, err, ErrNotExecuted, ErrUnavailable)
}

func TestReadsOnManyKeysResendOnlyTheKeysThatMoved(t *testing.T) {
	const moved = "NOT_MY_KEY 0 0 h"
	a := replying(t, "VALUE x 0 1 1,1,"+moved+",y,END",
		"VALUE x OK 0 1,ELEMENT 2 1 a,VALUE y "+moved+",VALUE z NOT_FOUND,END",
		"ELEMENTS 1,x 0 2 1 a,MISSED_KEYS 2,y "+moved+",z NOT_FOUND,TRIMMED_KEYS 0,END")
	b := replying(t, "VALUE y 0 1 1,2,END",
		"VALUE y OK 0 1,ELEMENT 1 1 b,END",
		"ELEMENTS 1,y 0 1 1 b,MISSED_KEYS 0,TRIMMED_KEYS 0,END")
	c := connectListed(t, listing{members: replicas("g", a), altering: replicas("h", b), joining: true, replicated: true})
	keys, q := []string{"x", "y", "z"}, Query{To: UintBKey(9), Count: 5}
	inX, inY := Element{BKey: UintBKey(2), Value: []byte("a")}, Element{BKey: UintBKey(1), Value: []byte("b")}

	items, err := c.GetMulti(t.Context(), keys)
	matches(t, err, nil)
	same(t, items, map[string]Item{"x": {Key: "x", Value: []byte("1"), CAS: 1}, "y": {Key: "y", Value: []byte("2"), CAS: 1}})
	trees, err := c.BopGetMulti(t.Context(), keys, q)
	matches(t, err, nil)
	same(t, trees, map[string]Elements{"x": {Elements: []Element{inX}}, "y": {Elements: []Element{inY}}})
	merged, err := c.BopSortMerge(t.Context(), keys, q, KeepDuplicates)
	matches(t, err, nil)
	same(t, merged, Merged{Elements: []MergedElement{{inY, "y", 0}, {inX, "x", 0}}, Missed: map[string]error{"z": ErrNotFound}})
	same(t, b.received(), [][]string{{"gets y"}, {"bop mget 1 1 0..9 0 5|y"}, {"bop smget 1 1 0..9 5 duplicate|y"}})
}
