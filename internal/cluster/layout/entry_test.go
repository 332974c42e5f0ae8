package layout

import (
	"testing"
	"time"
)

// The node's layout names only itself, so nobody can object to it. Members that have come
// since may be serving by a later one, which the store has lost.
func TestANodeThatMayLackMembersWaitsOutTheirLeasesBeforeItFounds(t *testing.T) {
	for name, c := range map[string]struct {
		fence  uint64
		listed map[string]Node
		waits  bool
	}{
		"no sign":           {},
		"a later fence":     {fence: 9, waits: true},
		"a listed stranger": {listed: map[string]Node{"h": {Addr: "h:0"}}, waits: true},
	} {
		now, self := time.Second, Node{Addr: "g:0"}
		m := New(Config{Name: "g", Group: true, Self: self, Run: 2, Timeout: 30 * time.Second}, now)
		m.SetRole(now, Role{Leads: true})
		m.Stored(now, Answer{Layout: &Layout{
			Version: Version{History: 1, Revision: 1}, Owners: ringOf([]string{"g"}),
			Members: map[string]Member{"g": {Nodes: []Node{self}, Run: m.run, Lease: m.leaseTime()}},
		}})
		m.Fence(now, c.fence)
		lostAt := now
		for m.Changed(now); m.store.proposal == nil && now < time.Minute; now += 10 * ms {
			if m.store.busy {
				m.Stored(now, Answer{Listed: c.listed})
			}
			m.Tick(now)
		}
		if waited := now - lostAt; m.store.proposal == nil || (waited >= m.leaseTime()) != c.waits {
			t.Errorf("%s: it founds after %v", name, waited)
		}
	}
}
