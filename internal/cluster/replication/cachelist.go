package replication

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const (
	// renameDelay lets an old master's refusals reach its clients before the list
	// changes. A client that hears of it from the list resends what was executed too.
	renameDelay = 100 * time.Millisecond
	// renameTimeout is how long the two sides of a switchover wait for each other's rename.
	renameTimeout = 2 * time.Second
)

var errNoList = errors.New("it does not exist; create it, or give --service")

func (st *store) readList() error {
	defer st.timed()()
	list, err := st.session.WatchList(zookeeper.Replicated, st.listPath)
	if errors.Is(err, zk.ErrNoNode) {
		err = errNoList
	}
	if err != nil {
		return fmt.Errorf("%s: %w", st.listPath, err)
	}
	g, master := st.group, ""
	st.entries = map[string]zookeeper.Member{}
	for name, entry := range list.Members {
		if entry.Group != g.config.Cluster.Group {
			continue
		}
		st.entries[name] = entry
		if entry.Role == zookeeper.Master {
			master = entry.Addr
		}
	}
	g.masterListed.Store(master)
	g.listedAs.Store(st.entries[st.own].Role)
	return nil
}

// keepListed brings the cache list into line with the member's role. It reports false
// if it must be called again although nothing else happens.
func (st *store) keepListed() (settled bool) {
	g, v := st.group, st.group.view.Load()
	if v.Role == insync.Master {
		st.ledSince = firstTime(st.ledSince)
	} else {
		st.ledSince = time.Time{}
	}
	if !st.known || st.storedVersion() != v.state.Version || st.stored == nil {
		return true // An answer is on its way.
	}
	role, ready := st.wantedRole(v)
	if !ready {
		return false
	}
	steps, own := st.listingSteps(v, role)
	if len(steps) == 0 {
		return true
	}
	// The check keeps a member that has been replaced from listing itself.
	stop := st.timed()
	_, err := st.session.Multi(append([]any{&zk.CheckVersionRequest{Path: st.path, Version: st.version}}, steps...)...)
	stop()
	if err == nil {
		st.own = own
		err = st.readList()
	}
	if err != nil {
		st.known = false
		time.Sleep(reviewInterval)
	}
	g.call(g.machine.Changed)
	return true
}

func firstTime(t time.Time) time.Time {
	if t.IsZero() {
		return time.Now()
	}
	return t
}

// wantedRole returns how the member should be listed, or that it must wait for its turn
// in a switchover: the old master renames itself first, and then the new one.
func (st *store) wantedRole(v *view) (role zookeeper.Role, ready bool) {
	listed, listedMaster := st.entries[st.own].Role, st.group.masterListed.Load().(string)
	sinceLed := time.Since(v.steppedDownAt)
	switch {
	case v.Role == insync.Master:
		predecessor := listedMaster != st.group.self.Addr && v.state.HasAddr(listedMaster)
		return zookeeper.Master, !predecessor || time.Since(st.ledSince) > renameTimeout
	case v.Role != insync.Replica:
		return "", true
	case listed == zookeeper.Master:
		return zookeeper.Slave, sinceLed > renameDelay
	case !v.leaving:
		return zookeeper.Slave, true
	}
	// Clients take a swap of roles more gently than the loss of a master.
	return "", listedMaster != "" || sinceLed > renameTimeout
}

// listingSteps returns the changes to the list, and the member's entry afterwards. They are made
// in one step, so that the group never vanishes. A master also removes what others have left behind.
func (st *store) listingSteps(v *view, role zookeeper.Role) (steps []any, own string) {
	g := st.group
	if role != "" {
		own = zookeeper.Member{Group: g.config.Cluster.Group, Role: role, Addr: g.self.Addr, Hostname: g.self.Hostname}.Name()
	}
	listed := false
	for name, entry := range st.entries {
		var stale bool
		switch {
		case name == st.own:
			listed, stale = name == own, name != own
		case entry.Addr == g.self.Addr: // It is an earlier run's, or an earlier session's.
			stale = role != ""
		case role == zookeeper.Master:
			stale = entry.Role == zookeeper.Master || !v.state.HasAddr(entry.Addr)
		}
		if stale {
			steps = append(steps, &zk.DeleteRequest{Path: st.listPath + "/" + name, Version: -1})
		}
	}
	if own != "" && !listed {
		data := fmt.Appendf(nil, "%dMB", g.cache.Limits().MemoryBytes>>20)
		steps = append(steps, &zk.CreateRequest{Path: st.listPath + "/" + own, Data: data, Acl: zookeeper.OpenACL, Flags: zk.FlagEphemeral})
	}
	return steps, own
}
