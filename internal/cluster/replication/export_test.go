package replication

import (
	"slices"
	"sync"

	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// MemoryStore takes ZooKeeper's place for groups in one process. It lists the in-sync members.
type MemoryStore struct {
	mu     sync.Mutex
	state  *insync.State
	groups []*Group
	down   bool
}

// SetDown makes requests go unanswered, or no longer.
func (s *MemoryStore) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

// Join starts a member that publishes addr.
func (s *MemoryStore) Join(g *Group, addr string) {
	s.mu.Lock()
	s.groups = append(s.groups, g)
	s.mu.Unlock()
	g.Start(zookeeper.Member{Addr: addr})
	go func() {
		for {
			select {
			case <-g.life.Done():
				return
			case request := <-g.requests:
				s.answer(g, request)
			}
		}
	}()
}

func (s *MemoryStore) answer(g *Group, request insync.Request) {
	s.mu.Lock()
	var watchers []*Group
	if !s.down && request.Next != nil && (s.state == nil || s.state.Version == request.Prev) {
		s.state, watchers = request.Next, slices.Clone(s.groups)
	}
	answer, down := insync.Answer{State: s.state}, s.down
	s.mu.Unlock()
	if down {
		g.call(g.machine.Unanswered)
		return
	}
	if answer.State != nil {
		g.masterListed.Store(answer.State.Master().Addr)
		for _, member := range answer.State.InSync {
			answer.Listed = append(answer.Listed, member.Addr)
		}
	}
	g.call(func(local insync.Local) { g.machine.Stored(local, answer) })
	for _, watcher := range watchers {
		// A watcher that is frozen must not hold up the writer's next request.
		go watcher.call(func(local insync.Local) { watcher.machine.Changed(local) })
	}
}

// Freeze stops a member as a signal would, but for its workers.
func (g *Group) Freeze() (thaw func()) {
	g.mu.Lock()
	return sync.OnceFunc(g.mu.Unlock)
}

// BreakLink resets a replica's connection to its master.
func (g *Group) BreakLink() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f := g.follower; f != nil {
		g.step(&insync.Message{Kind: insync.Closed, From: g.self, Link: f.link})
	}
}
