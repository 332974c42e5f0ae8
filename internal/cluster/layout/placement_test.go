package layout

import (
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// A node that starts after all others have stopped finds arcs without an owner, and takes them with its next write.
func TestCommandsWaitAWhileForArcsWithoutAnOwner(t *testing.T) {
	now, self := time.Second, Node{Addr: "a:0"}
	m := New(Config{Name: self.Addr, Self: self, Run: 2, Timeout: 30 * time.Second}, now)
	m.SetRole(now, Role{Leads: true})
	m.Stored(now, Answer{Layout: &Layout{
		Version: Version{History: 1, Revision: 1}, Owners: ring.Uniform(""),
		Members: map[string]Member{self.Addr: {Nodes: []Node{self}, Run: m.run, Lease: m.leaseTime()}},
	}})
	for _, step := range []struct {
		after time.Duration
		want  cache.Action
	}{{0, cache.Wait}, {waitTime, cache.Wait}, {waitTime + ms, cache.Refuse}} {
		m.Tick(now + step.after)
		got, vacancy := m.Placement().Routes[0].Action, m.Status().Vacancy
		if got != step.want || vacancy != (step.want == cache.Wait) {
			t.Errorf("after %v the action is %v, want %v, and Vacancy is %v", step.after, got, step.want, vacancy)
		}
	}
}
