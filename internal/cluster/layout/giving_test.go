package layout

import (
	"maps"
	"slices"
	"testing"
	"time"
)

// silenceTime is how long it takes a transfer to give up on a receiver that is silent.
const silenceTime = 3 * time.Second

// leaver is a node that drains among members which stay listed, and do nothing but answer as they are told.
type leaver struct {
	*Machine
	others map[string]Outcome
	stored *Layout
	clock  time.Duration
	// due has the answers to the machine, by their time.
	due map[time.Duration][]func(now time.Duration)
}

func newLeaver(others map[string]Outcome) *leaver {
	const name = "leaver"
	l := &leaver{others: others, clock: time.Second, due: map[time.Duration][]func(time.Duration){}}
	l.Machine = New(Config{Name: name, Self: Node{Addr: name}, Run: 2, Timeout: 30 * time.Second}, l.clock)
	l.stored = &Layout{Version: Version{History: 1, Revision: 1}, Members: map[string]Member{}}
	for _, name := range append(slices.Collect(maps.Keys(others)), name) {
		l.stored.Members[name] = Member{Nodes: []Node{{Addr: name}}, Run: 2, Lease: l.leaseTime()}
	}
	l.stored.Owners = ringOf(l.stored.names())
	l.call(func(now time.Duration) { l.SetRole(now, Role{Leads: true}) })
	l.call(func(now time.Duration) { l.SetDraining(now, true) })
	return l
}

func (l *leaver) after(d time.Duration, event func(now time.Duration)) {
	l.due[l.clock+d] = append(l.due[l.clock+d], event)
}

func (l *leaver) call(event func(now time.Duration)) {
	event(l.clock)
	ready, attempt := l.Ready(), l.giving.started
	if r := ready.Request; r != nil {
		if r.Next != nil {
			l.stored = r.Next
		}
		answer := Answer{Layout: l.stored, Listed: map[string]Node{}}
		for name := range l.others {
			answer.Listed[name] = Node{Addr: name}
		}
		l.after(ms, func(now time.Duration) { l.Stored(now, answer) })
	}
	for _, node := range ready.Probes {
		l.after(ms, func(now time.Duration) { l.Probed(now, node.Addr, Report{Outcome: l.others[node.Addr]}) })
	}
	if ready.Copy != nil {
		l.copyTo(slices.Sorted(maps.Keys(ready.Copy.To)), attempt)
	}
	if ready.Finish {
		l.after(ms, func(now time.Duration) { l.Finished(now, attempt) })
	}
}

func (l *leaver) copyTo(receivers []string, attempt uint64) {
	for _, name := range receivers {
		if delay := ms; l.others[name] != Answered {
			if l.others[name] == Silent {
				delay = silenceTime
			}
			l.after(delay, func(now time.Duration) { l.Failed(now, attempt, name) })
			return
		}
	}
	l.after(ms, func(now time.Duration) { l.Copied(now, attempt) })
}

// handsOverWithin reports whether the node may stop in that time.
func (l *leaver) handsOverWithin(limit time.Duration) bool {
	for end := l.clock + limit; l.clock < end; l.clock += ms {
		for _, event := range l.due[l.clock] {
			l.call(event)
		}
		if l.clock%simTick == 0 {
			l.call(l.Tick)
		}
		if l.layout != nil && l.Status().HandedOver {
			return true
		}
	}
	return false
}

func TestALeaverGetsPastListedMembersThatAreGone(t *testing.T) {
	for name, test := range map[string]struct {
		others map[string]Outcome
		limit  time.Duration
	}{
		"two are silent": {map[string]Outcome{"a": Silent, "b": Silent, "c": Answered}, 2*silenceTime + 2*time.Second},
		"two have died":  {map[string]Outcome{"a": Refused, "b": Refused, "c": Answered}, 2 * time.Second},
	} {
		if l := newLeaver(test.others); !l.handsOverWithin(test.limit) || l.Status().Owns {
			t.Errorf("%s: the leaver has a share of %v after %v", name, l.Status().Share, test.limit)
		}
	}
}

func TestALeaverWaitsOnlyForMembersThatAreRunning(t *testing.T) {
	if !newLeaver(map[string]Outcome{"a": Refused, "b": Refused}).handsOverWithin(2 * time.Second) {
		t.Error("it waits although nothing listens at any other address")
	}
	for _, outcome := range []Outcome{Silent, Starting} {
		l := newLeaver(map[string]Outcome{"a": Refused, "b": outcome})
		if l.handsOverWithin(8 * time.Second) {
			t.Errorf("it has given up on a member with the outcome %d", outcome)
		}
		l.others["b"] = Answered
		if !l.handsOverWithin(2*silenceTime) || l.Status().Owns {
			t.Errorf("a member that is back after the outcome %d has not got the keys", outcome)
		}
	}
}
