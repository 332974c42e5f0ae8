package client

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func increments(t *testing.T, wait func() (uint64, error), want uint64) {
	t.Helper()
	if got, err := wait(); got != want || err != nil {
		t.Errorf("Incr = %d, %v; want %d", got, err, want)
	}
}

func TestEverythingBehindARefusalIsResent(t *testing.T) {
	a, arrived, reply := holding(t)
	other, b := replying(t), always(t, "5")
	c := connectListed(t, oneGroup(a, other, b))
	first := incrLater(t.Context(), c, "k")
	<-arrived
	second, third := incrLater(t.Context(), c, "k"), incrLater(t.Context(), c, "k")
	awaitCalls(t, c, a, 3, sent)
	reply <- "1"
	reply <- "SWITCHOVER " + b.addr + "," + hangUp
	increments(t, first, 1)
	increments(t, second, 5)
	increments(t, third, 5)
	same(t, len(b.received()), 2)
	same(t, c.Owner("k"), b.addr)
}

func TestRepliesInFlightSurviveAnyChangeOfTheList(t *testing.T) {
	for name, change := range map[string]func(a, b *scripted) listing{
		"swap":        func(a, b *scripted) listing { return oneGroup(b, a) },
		"master gone": func(_, b *scripted) listing { return oneGroup(b) },
		"group gone":  func(_, b *scripted) listing { return listing{members: replicas("h", b), replicated: true} },
	} {
		t.Run(name, func(t *testing.T) {
			a, arrived, reply := holding(t)
			b := replying(t, "2")
			c := connectListed(t, oneGroup(a, b))
			inFlight := incrLater(t.Context(), c, "k")
			<-arrived
			c.router.update(change(a, b))
			increments(t, incrLater(t.Context(), c, "k"), 2)
			reply <- "1"
			increments(t, inFlight, 1)
			if name != "swap" {
				eventually(t, "the connection closed", func() bool { _, open := a.connections(); return open == 0 })
			}
		})
	}
}

func TestAnInvalidGroupKeepsItsShapeAndANewOneWaits(t *testing.T) {
	a, b, joiner := replying(t, "SWITCHOVER"), always(t, "1"), replying(t)
	c := connectListed(t, oneGroup(a, b))
	increments(t, incrLater(t.Context(), c, "k"), 1)
	for _, members := range [][]listing{
		{oneGroup(a, b)},
		{oneGroup(nil, a, b)},
		{oneGroup(a), oneGroup(b)},
		{oneGroup(a, a)},
		{oneGroup(a, b), {members: replicas("h", nil, joiner)}},
	} {
		list := listing{replicated: true}
		for _, part := range members {
			list.members = append(list.members, part.members...)
		}
		c.router.update(list)
		same(t, c.Nodes(), slices.Sorted(slices.Values([]string{a.addr, b.addr})))
		same(t, c.Owner("k"), b.addr)
	}
}

func TestASuccessorThatRefusesOrIsDownIsWithdrawn(t *testing.T) {
	for _, down := range []bool{false, true} {
		a, b := replying(t, "SWITCHOVER", "1"), always(t, "REPL_SLAVE")
		if down {
			b.stop()
		}
		increments(t, incrLater(t.Context(), connectListed(t, oneGroup(a, b)), "k"), 1)
	}
}

func TestASuccessorIsDialledOnlyOnceItIsListed(t *testing.T) {
	b := replying(t, "1")
	a := always(t, "SWITCHOVER "+b.addr)
	c := connectListed(t, oneGroup(a))
	wait := incrLater(t.Context(), c, "k")
	eventually(t, "it was tried again", func() bool { return len(a.received()) > 1 })
	same(t, len(b.received()), 0)
	c.router.update(oneGroup(a, b))
	increments(t, wait, 1)
}

func TestARefusalOutsideAGroupFailsAtOnce(t *testing.T) {
	_, err := connectTo(t, replying(t, "REPL_SLAVE")).Incr(t.Context(), "k", 1)
	matches(t, err, ErrNotExecuted, ErrUnavailable)
}

func TestReadPreferences(t *testing.T) {
	var servers []*scripted
	for range 3 {
		servers = append(servers, always(t, "NOT_FOUND"))
	}
	c := connectListed(t, oneGroup(servers[0], servers[1:]...))
	seen := make([]int, 3)
	spread := func(p ReadPreference, use func(*Client) error) (got []int) {
		for range 6 {
			matches(t, use(c.WithReadPreference(p)), ErrNotFound)
		}
		for i, s := range servers {
			got = append(got, len(s.received())-seen[i])
			seen[i] += got[i]
		}
		return got
	}
	read := func(c *Client) error { _, err := c.LopGet(t.Context(), "k", 0, 0); return err }
	take := func(c *Client) error { _, err := c.LopTake(t.Context(), "k", 0, 0, KeepEmpty); return err }
	piped := func(c *Client) error {
		results, _ := c.Pipeline().SopExist("k", nil).Execute(t.Context())
		return results[0].Cause
	}
	same(t, spread(ReadMaster, read), []int{6, 0, 0})
	same(t, spread(ReadSlave, read), []int{0, 3, 3})
	same(t, spread(ReadRoundRobin, read), []int{2, 2, 2})
	same(t, spread(ReadSlave, take), []int{6, 0, 0})
	same(t, spread(ReadSlave, piped), []int{6, 0, 0})
	servers[1].stop()
	same(t, spread(ReadSlave, read), []int{0, 0, 6})
	servers[2].stop()
	same(t, spread(ReadSlave, read), []int{6, 0, 0})
}

// A pair is a master and a slave that count the writes they execute.
type pair struct {
	servers [2]*scripted
	master  atomic.Int32
	writes  atomic.Int64
}

func newPair(t *testing.T) *pair {
	p := &pair{}
	var ready sync.WaitGroup
	ready.Add(1)
	defer ready.Done()
	for i := range p.servers {
		p.servers[i] = serve(t, func(commands []string) string {
			ready.Wait()
			return p.answer(i, commands)
		})
	}
	return p
}

func (p *pair) answer(self int, commands []string) string {
	var statuses []string
	for _, command := range commands {
		if int(p.master.Load()) != self {
			statuses = append(statuses, "SWITCHOVER "+p.servers[1-self].addr)
			break
		}
		n := p.writes.Add(1)
		if strings.HasPrefix(command, "incr") {
			statuses = append(statuses, fmt.Sprint(n))
		} else {
			statuses = append(statuses, "STORED")
		}
	}
	if len(commands) == 1 {
		return lines(statuses[0])
	}
	return lines(fmt.Sprintf("RESPONSE %d,%s,END", len(statuses), strings.Join(statuses, ",")))
}

func TestSwitchoversUnderLoadFailNoCallAndRepeatNone(t *testing.T) {
	p := newPair(t)
	c := connectListed(t, oneGroup(p.servers[0], p.servers[1]))
	var acknowledged atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	for range 8 {
		load.Go(func() {
			for !stop.Load() {
				_, err := c.Incr(t.Context(), "n", 1)
				matches(t, err, nil)
				pipeline := c.Pipeline()
				for range 9 {
					pipeline.LopInsert("l", -1, []byte("v"), nil)
				}
				_, err = pipeline.Execute(t.Context())
				matches(t, err, nil)
				acknowledged.Add(10)
			}
		})
	}
	progress := func() {
		target := acknowledged.Load() + 100
		eventually(t, "calls went on", func() bool { return acknowledged.Load() >= target })
	}
	for i := range 20 {
		next, old := p.servers[1-i%2], p.servers[i%2]
		p.master.Store(int32(1 - i%2))
		for _, list := range []listing{oneGroup(nil, old, next), oneGroup(next, old)} {
			if i%3 > 0 { // Otherwise ZooKeeper races the refusals.
				progress()
			}
			c.router.update(list)
		}
		progress()
	}
	stop.Store(true)
	load.Wait()
	same(t, p.writes.Load(), acknowledged.Load())
}
