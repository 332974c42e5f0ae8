package replication

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const (
	// frozenAfter is how long a ZooKeeper server may take to answer before another is tried.
	// The library would wait for two thirds of the session timeout.
	frozenAfter = 1500 * time.Millisecond
	// reviewInterval paces the changes to the cache list that wait for a time, or that have failed.
	reviewInterval = 25 * time.Millisecond
)

// store serves the machine's requests, and keeps the member's entry in the cache
// list, for one ZooKeeper session. It belongs to the goroutine of Serve.
type store struct {
	group          *Group
	session        *cluster.Session
	path, listPath string

	// stored is the state as it was last read or written, and version its znode's. That is -1
	// if there is no znode, and known is false if a request has failed since.
	stored  *insync.State
	version int32
	known   bool

	// entries are the group's in the cache list by name.
	entries map[string]zookeeper.Member
	// own is the name of the entry that this session has made, if any.
	own string
	// ledSince is when the member was first seen to lead, or zero.
	ledSince time.Time
	reported string
}

// Serve implements [cluster.Member].
func (g *Group) Serve(ctx context.Context, s *cluster.Session) error {
	service, err := s.Service(ctx, zookeeper.Replicated)
	if err != nil {
		return err
	}
	st := &store{group: g, session: s, path: zookeeper.Group(service, g.config.Cluster.Group), listPath: zookeeper.Replicated.CacheList(service)}
	if err := s.Ensure(ctx, path.Dir(st.path)); err != nil {
		return err
	}
	// The server of a new session may be behind the one of the last.
	if err := cluster.Retry(ctx, func() error { _, err := s.Sync(st.listPath); return err }); err != nil {
		return err
	}
	if err := cluster.Retry(ctx, st.read); err != nil && !errors.Is(err, errOldMembers) {
		return err
	}
	return st.run(ctx)
}

func (st *store) run(ctx context.Context) error {
	g := st.group
	g.call(g.machine.Changed)
	for answered := false; ; {
		var review <-chan time.Time
		if !st.keepListed() {
			review = time.After(reviewInterval)
		}
		if answered && len(g.requests) == 0 {
			st.session.Joined()
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-st.session.Changes():
			g.call(g.machine.Changed)
		case request := <-g.requests:
			answered = true
			if err := st.answer(request); errors.Is(err, errNoList) {
				return err
			}
		case <-g.relist:
		case <-review:
		}
	}
}

func (st *store) answer(request insync.Request) error {
	g := st.group
	err := st.carryOut(request)
	if err != nil {
		st.known = false
		if !cluster.Unanswered(err) && err.Error() != st.reported {
			st.reported = err.Error()
			g.log.Warn().Err(err).Msg("cannot use the group's znodes; trying on")
		}
		g.call(g.machine.Unanswered)
		return err
	}
	answer := insync.Answer{State: st.stored}
	for _, entry := range st.entries {
		answer.Listed = append(answer.Listed, entry.Addr)
	}
	g.call(func(local insync.Local) { g.machine.Stored(local, answer) })
	return nil
}

func (st *store) carryOut(request insync.Request) error {
	if request.Next == nil || !st.known || st.storedVersion() != request.Prev {
		if err := st.read(); err != nil || request.Next == nil || st.storedVersion() != request.Prev {
			return err
		}
	}
	err := st.write(request.Next)
	if errors.Is(err, zk.ErrBadVersion) || errors.Is(err, zk.ErrNodeExists) || errors.Is(err, zk.ErrNoNode) {
		return st.read()
	}
	return err
}

func (st *store) storedVersion() insync.Version {
	if st.stored == nil {
		return insync.Version{}
	}
	return st.stored.Version
}

// timed moves the session to another server if a request takes too long. The caller defers its result.
func (st *store) timed() (stop func() bool) {
	return time.AfterFunc(frozenAfter, st.session.TryAnotherServer).Stop
}

func (st *store) write(next *insync.State) (err error) {
	defer st.timed()()
	if st.version < 0 {
		_, err = st.session.Create(st.path, encodeState(next), zk.FlagPersistent, zookeeper.OpenACL)
	} else {
		_, err = st.session.Set(st.path, encodeState(next), st.version)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", st.path, err)
	}
	st.stored = next
	st.version++
	return nil
}

func (st *store) read() error {
	if !st.known || !st.session.WatchesChildren(st.listPath) {
		if err := st.readList(); err != nil {
			return err
		}
	}
	defer st.timed()()
	data, stat, err := st.session.WatchData(st.path)
	if errors.Is(err, zk.ErrNoNode) {
		st.stored, st.version = nil, -1
		var created bool
		if created, _, err = st.session.WatchExists(st.path); created {
			return st.read()
		}
	} else if err == nil {
		st.stored, err = parseState(data, stat)
		st.version = stat.Version
	}
	st.known = err == nil
	if err != nil {
		return fmt.Errorf("%s: %w", st.path, err)
	}
	return nil
}
