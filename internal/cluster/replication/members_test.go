package replication_test

import (
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cluster/replication"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

// member is a server in this process, with real sockets and no ZooKeeper.
type member struct {
	*servertest.Server
	t *testing.T
}

type option func(*config.Config)

// newMember returns one that has not joined.
func newMember(t *testing.T, options ...option) member {
	t.Helper()
	return member{servertest.Start(t, func(cfg *config.Config, _ *server.Options) {
		cfg.Cluster.Group, cfg.Cluster.BacklogBytes = "g", 16<<20
		cfg.Limits.StickyBytes, cfg.Limits.MaxElements = 8<<20, [engine.Types]int{0, 50000, 50000, 50000, 50000}
		for _, change := range options {
			change(cfg)
		}
	}), t}
}

// join returns once the member answers reads.
func (m member) join(store *replication.MemoryStore) member {
	m.t.Helper()
	store.Join(m.Group, m.Addr())
	m.t.Cleanup(func() { store.SetDown(false); m.Group.Stop() })
	m.awaitLease()
	return m
}

// newPair returns a master and a replica with the same options.
func newPair(t *testing.T, options ...option) (master, replica member, store *replication.MemoryStore) {
	t.Helper()
	store = new(replication.MemoryStore)
	master = newMember(t, options...).join(store)
	return master, newMember(t, options...).join(store), store
}

func (m member) awaitLease() {
	m.t.Helper()
	wait.Until(m.t, "the member has a lease", func() bool { return m.ask("mg absent") == "EN" })
}

func (m member) ask(request string) string {
	m.t.Helper()
	c := m.Dial()
	defer c.Close()
	return c.Ask(request)
}

func (m member) expect(request, want string) {
	m.t.Helper()
	if got := m.ask(request); got != want {
		m.t.Fatalf("%.60q got %q, want %q", request, got, want)
	}
}

// settle returns once a master's replicas have all that its engine has been given.
func (m member) settle(replicas ...member) {
	m.t.Helper()
	head := m.Cache.Log().Head()
	for _, r := range replicas {
		wait.Until(m.t, "the replica has caught up", func() bool { return r.Cache.Log().Head() >= head && r.ask("mg absent") == "EN" })
	}
}

// handOver tries again if the machine is too busy for a switchover's deadlines.
func (m member) handOver(to member) {
	m.t.Helper()
	wait.Until(m.t, "a switchover succeeds", func() bool {
		reply := m.ask("switchover " + to.Addr())
		return strings.HasPrefix(reply, "OK") || strings.HasSuffix(reply, "which is "+to.Addr())
	})
	wait.Until(m.t, "the successor takes writes", func() bool { return to.Group.Status().Writable })
}

func (m member) contents() recordtest.Contents { return recordtest.Read(m.Engine) }

func (m member) requireCopies(want uint64) {
	m.t.Helper()
	if got := m.Group.Status().Copies; got != want {
		m.t.Errorf("%d full copies, want %d", got, want)
	}
}
