package replication

import (
	"errors"
	"fmt"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const (
	// switchoverTimeout bounds the wait for an outcome that ZooKeeper leaves in doubt.
	switchoverTimeout = 4 * time.Second
	// listTimeout bounds the wait for the cache list to show a change.
	listTimeout  = 3 * time.Second
	pollInterval = 5 * time.Millisecond
)

// ErrNoSuccessor says that a master has stopped with the only copy, although a replica was on its way.
var ErrNoSuccessor = errors.New("no replica caught up in time, so the group has lost its cache")

// Switchover hands the master's role to the replica at an address, or to any if
// that is empty. It returns the new master once clients can see it.
func (g *Group) Switchover(to string) (master string, err error) {
	outcome := make(chan insync.Outcome, 1)
	err = insync.ErrNotMaster
	g.call(func(local insync.Local) {
		master = g.state.Master().Addr
		if g.status.Role == insync.Master && to == master { // So that a request whose outcome was not known can be repeated.
			g.machine.Tick(local)
			outcome, err = nil, nil
			return
		}
		if err = g.machine.Transfer(local, to); err == nil {
			g.outcome = outcome
		}
	})
	switch {
	case errors.Is(err, insync.ErrNotMaster) && master == "":
		return "", errors.New("the group has no master")
	case errors.Is(err, insync.ErrNotMaster):
		return "", fmt.Errorf("%w, which is %s", err, master)
	case err != nil || outcome == nil:
		return master, err
	}
	select {
	case o := <-outcome:
		if o.Err != nil {
			g.log.Warn().Err(o.Err).Msg("no switchover")
			return "", o.Err
		}
		if g.await(listTimeout, func() bool { return g.masterListed.Load() == o.Master.Addr }) {
			return o.Master.Addr, nil
		}
	case <-time.After(switchoverTimeout):
	case <-g.life.Done():
	}
	return "", errors.New("the outcome is not known yet, since ZooKeeper is slow to answer")
}

// await reports whether a condition has come to hold in time.
func (g *Group) await(limit time.Duration, holds func() bool) bool {
	for began := time.Now(); !holds(); time.Sleep(pollInterval) {
		if time.Since(began) > limit || g.life.Err() != nil {
			return false
		}
	}
	return true
}

// Leave implements [cluster.Resident]. A replica goes on answering reads until Stop,
// so that clients have time to move.
func (g *Group) Leave() (err error) {
	g.call(func(local insync.Local) {
		g.leaving = true
		g.machine.Leave(local)
		g.publish()
	})
	signal(g.relist)
	if v := g.view.Load(); v.Role == insync.Master && len(v.replicas) > 0 {
		g.log.Info().Msg("waiting for a replica to take over")
	}
	const limit = 2 * time.Minute // The machine gives up well before.
	copying := false
	g.await(limit, func() bool {
		v := g.view.Load()
		if v.Writable {
			copying = v.hasSyncingReplica()
		}
		return v.Role != insync.Master || v.Done
	})
	v := g.view.Load()
	if copying && g.config.SnapshotFile == "" && len(v.state.InSync) <= 1 && (v.Role == insync.Master || len(v.state.InSync) == 0) {
		err = ErrNoSuccessor
	}
	if v.Role != insync.Master {
		g.await(listTimeout, func() bool { return g.listedAs.Load() == zookeeper.Role("") })
	}
	return err
}

// Stop ends the membership while the workers still run. Nothing changes the cache afterwards.
func (g *Group) Stop() {
	g.call(func(local insync.Local) {
		g.leaving = true
		g.machine.Leave(local)
	})
	for done := false; !done; {
		done = true
		g.call(func(local insync.Local) {
			g.machine.Quit(local)
			done = g.machine.Status().Done
		})
		if !done {
			time.Sleep(pollInterval)
		}
	}
	g.mu.Lock() // No task is added afterwards.
	g.end()
	g.mu.Unlock()
	g.tasks.Wait()
}
