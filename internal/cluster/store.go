package cluster

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/layout"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// store serves a keeper's requests for one ZooKeeper session. One goroutine at a time uses it.
type store struct {
	keeper  *keeper
	session *Session
	watcher *zookeeper.Watcher
	root    zookeeper.Root
	// path is the layout's znode.
	path, listPath string

	// stored is the layout as it was last read or written, and stat its znode's. They are
	// nil if there is no znode, and known is false if a request has failed since.
	stored *layout.Layout
	stat   *zk.Stat
	known  bool
	listed map[string]layout.Node

	reported string
}

// keepLayout connects the node's keeper to a service until ctx ends. It fails if the layout there is of no use to this node.
func (s *Session) keepLayout(ctx context.Context, root zookeeper.Root, service string) error {
	st := &store{keeper: s.node.keeper, session: s, watcher: s.NewWatcher(), root: root, path: root.Layout(service), listPath: root.CacheList(service)}
	if err := s.Ensure(ctx, path.Dir(st.path)); err != nil {
		return err
	}
	if err := Retry(ctx, st.read); err != nil {
		return err
	}
	go st.run(ctx)
	return nil
}

func (st *store) run(ctx context.Context) {
	k := st.keeper
	k.call(k.machine.Changed)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-st.watcher.Changes():
			k.call(k.machine.Changed)
		case request := <-k.requests:
			st.answer(request)
		}
	}
}

func (st *store) answer(request layout.Request) {
	k := st.keeper
	err := st.carryOut(request)
	if err == nil {
		k.call(func(now time.Duration) { k.machine.Stored(now, layout.Answer{Layout: st.stored, Listed: st.listed}) })
		return
	}
	st.known = false
	if errors.Is(err, errShardKey) && !st.session.node.hasJoined() { // It has lost the race to found the layout.
		st.session.node.end(fmt.Errorf("%w: %w", ErrJoin, err))
	} else if !Unanswered(err) && err.Error() != st.reported {
		st.reported = err.Error()
		k.log.Warn().Err(err).Msg("cannot use the layout's znode; trying on")
	}
	k.call(k.machine.Unanswered)
}

func (st *store) carryOut(request layout.Request) error {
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

func (st *store) storedVersion() layout.Version {
	if st.stored == nil {
		return layout.Version{}
	}
	return st.stored.Version
}

func (st *store) write(next *layout.Layout) (err error) {
	stat := new(zk.Stat)
	if st.stat == nil {
		_, err = st.session.Create(st.path, next.Encode(), zk.FlagPersistent, zookeeper.OpenACL)
	} else {
		stat, err = st.session.Set(st.path, next.Encode(), st.stat.Version)
	}
	if errors.Is(err, zk.ErrNoNode) && st.stat == nil { // An operator has deleted the parent too.
		_, _ = st.session.Create(path.Dir(st.path), nil, zk.FlagPersistent, zookeeper.OpenACL) // The next write tells.
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", st.path, err)
	}
	st.stored, st.stat = next, stat
	return nil
}

// read gets the list and the layout as they were at one moment, and no earlier than now.
func (st *store) read() error {
	// Requests are answered in order, but a Sync is the only one that a follower passes on to the leader.
	if _, err := st.session.Sync(st.path); err != nil {
		return err
	}
	for {
		if !st.known || !st.watcher.WatchesChildren(st.listPath) {
			if err := st.readList(); err != nil {
				return err
			}
		}
		if err := st.readLayout(); err != nil {
			return fmt.Errorf("%s: %w", st.path, err)
		}
		// A watch fires before any later data arrives. The loop ends when the list is left alone for a round trip.
		if st.known = true; st.watcher.WatchesChildren(st.listPath) {
			return nil
		}
	}
}

func (st *store) readList() error {
	list, err := st.watcher.WatchList(st.root, st.listPath)
	if errors.Is(err, zk.ErrNoNode) {
		return fmt.Errorf("reading %s: %w; create it, or give --service", st.listPath, err)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", st.listPath, err)
	}
	st.keeper.listing.Store(&list)
	st.listed = map[string]layout.Node{}
	for _, member := range list.Sorted() {
		if _, seen := st.listed[member.RingName()]; !seen {
			st.listed[member.RingName()] = layout.Node{Addr: member.Addr, Hostname: member.Hostname}
		}
	}
	return nil
}

var errShardKey = errors.New("the service's nodes differ from this one in --shard-key; to change that, stop them all and delete this znode")

func (st *store) readLayout() error {
	data, stat, err := st.watcher.WatchData(st.path)
	if errors.Is(err, zk.ErrNoNode) {
		st.stored, st.stat = nil, nil
		var created bool
		if created, _, err = st.watcher.WatchExists(st.path); created {
			return st.readLayout()
		}
		return err
	}
	if err != nil || st.known && st.stat != nil && stat.Mzxid == st.stat.Mzxid {
		return err
	}
	parsed, err := layout.Parse(data)
	if err != nil {
		return err
	}
	if parsed.ShardKey != st.keeper.config.Cluster.ShardKey && len(parsed.Members) > 0 {
		return errShardKey
	}
	st.stored, st.stat = parsed, stat
	return nil
}
