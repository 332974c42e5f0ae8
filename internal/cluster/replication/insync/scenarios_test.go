package insync

import (
	"errors"
	"testing"
	"time"
)

// eachSeed runs a scenario on many healthy groups, which differ in timing and clocks.
func eachSeed(t *testing.T, durable bool, scenario func(w *world, master, replica, other *host)) {
	t.Helper()
	for seed := uint64(1); seed <= 30; seed++ {
		w := newWorld(seed, nil)
		if seed == *replay {
			w.trace = t.Logf
		}
		for _, h := range w.hosts {
			h.durable, h.stayDown = durable, true
			w.after(w.upTo(time.Second), h.start)
		}
		w.await("group", 5*time.Second, w.whole)
		w.run(time.Second + w.upTo(time.Second))
		if w.failure == "" {
			first := w.master().host.index
			w.copies = 0
			scenario(w, w.hosts[first], w.hosts[(first+1)%3], w.hosts[(first+2)%3])
		}
		if w.failure != "" {
			t.Fatalf("the simulation fails with -seed %d, %s", seed, w.failure)
		}
	}
}

func (w *world) awaitAck(limit time.Duration) {
	acks := w.acks
	w.await("acknowledged write", limit, func() bool { return w.acks > acks && w.master() != nil })
}

func (w *world) awaitMaster(limit time.Duration, not *host) {
	w.await("new master", limit, func() bool { return w.master() != nil && w.master().host != not })
}

func (w *world) require(holds bool, what string) {
	if !holds {
		w.fail("it is not so that %s", what)
	}
}

// throughout fails unless the condition holds all the while.
func (w *world) throughout(d time.Duration, what string, holds func() bool) {
	for end := w.now + d; w.now < end; w.run(10 * ms) {
		w.require(holds(), what)
	}
}

func TestAFailoverTakesSecondsAndKeepsTheCopies(t *testing.T) {
	eachSeed(t, false, func(w *world, master, _, _ *host) {
		master.process.exit()
		w.awaitMaster(3*time.Second, master)
		w.awaitAck(3 * time.Second)
		w.require(w.copies == 0 && w.emptiedEpoch == 1, "both replicas kept their copies")
	})
}

func TestTheLastMemberTakesOverInUnderFiveSeconds(t *testing.T) {
	eachSeed(t, false, func(w *world, master, replica, _ *host) {
		master.process.exit()
		replica.process.exit()
		w.awaitMaster(4500*ms, master)
		w.require(w.emptiedEpoch == 1, "it kept its copy")
	})
}

func TestTheReplicaWithTheLongerLogIsElected(t *testing.T) {
	eachSeed(t, false, func(w *world, master, replica, other *host) {
		w.cut[master.index][replica.index] = true
		master.process.write()
		master.process.evict()
		w.run(10 * ms)
		master.process.exit()
		w.awaitMaster(4*time.Second, master)
		w.require(w.master() == other.process && w.copies == 0, "the other resumed from it")
	})
}

func TestAGroupWorksThroughAnOutageOfZooKeeper(t *testing.T) {
	eachSeed(t, false, func(w *world, master, replica, _ *host) {
		w.zk.down = true
		w.throughout(2*simLoneTimeout, "all three serve", w.whole)
		w.set(3*time.Second, &w.cut[master.index][replica.index], &w.cut[replica.index][master.index])
		w.run(3 * time.Second)
		w.await("end of the blip", 3*time.Second, w.whole)
		w.throughout(2*simLoneTimeout, "all three serve", w.whole)
	})
}

func TestTheMasterRestoresAStateThatZooKeeperHasLost(t *testing.T) {
	eachSeed(t, false, func(w *world, _, _, _ *host) {
		w.wipe()
		w.await("state", time.Second, w.whole)
		w.require(len(w.epochs) == 1 && w.copies == 0, "nothing else changed")
	})
}

// A node that has just started does not read the store while running members miss their state.
func TestMembersDoNotWaitForASnapshotWhoseStateIsLost(t *testing.T) {
	eachSeed(t, true, func(w *world, master, _, _ *host) {
		w.zk.down = true
		master.process.leave()
		w.await("stop", 15*time.Second, func() bool { return master.process == nil })
		w.run(leasesTime)
		w.wipe()
		master.zkMute = true
		master.start()
		w.awaitMaster(simLoneTimeout, master)
	})
}

func TestTheMasterServesWhileItRemovesASilentReplica(t *testing.T) {
	eachSeed(t, false, func(w *world, master, replica, _ *host) {
		w.idle = true
		w.isolate(replica, 4*time.Second)
		w.run(2 * time.Second)
		w.require(!w.zk.state.Has(replica.process.id) && w.master() == master.process, "the master went on without it")
		w.await("return", 4*time.Second, w.whole)
		w.require(w.copies == 0, "it resumed from the log")
	})
}

func TestAMasterThatCanNeitherHearNorRemoveAReplicaIsReplaced(t *testing.T) {
	eachSeed(t, false, func(w *world, master, replica, _ *host) {
		master.zkMute = true
		replica.process.exit()
		w.awaitMaster(7*time.Second, master)
	})
}

func TestAMasterThatClientsCannotFindIsReplaced(t *testing.T) {
	eachSeed(t, false, func(w *world, master, _, _ *host) {
		master.zkMute, master.zkDeaf = true, true
		w.awaitMaster(simSessionTimeout+unlistedTimeout+5*time.Second, master)
		w.require(w.emptiedEpoch == 1, "its successor has the cache")
		w.await("return as a replica", 3*time.Second, func() bool { return master.process.status.Role == Replica })
	})
}

func TestSwitchoversKeepEveryCopyAndEveryLease(t *testing.T) {
	eachSeed(t, false, func(w *world, _, _, _ *host) {
		for range 5 {
			from := w.master()
			to := w.hosts[(from.host.index+1+w.rand.IntN(2))%3]
			w.require(from.Transfer(from.local(), to.addr) == nil, "the switchover began")
			from.obey()
			w.throughout(time.Second, "each member answers or holds its clients", func() bool {
				return to.process.status.Hold || to.process.leased() && from.leased()
			})
			w.require(w.master() == to.process && from.outcome.Err == nil && w.copies == 0, "it ended well")
			if w.failure != "" {
				return
			}
		}
	})
}

func TestASwitchoverThatCannotEndIsTakenBack(t *testing.T) {
	for want, fault := range map[error]func(w *world, replica *host){
		errNotTaken:  func(_ *world, replica *host) { replica.zkMute = true },
		errSlowStore: func(w *world, _ *host) { w.zk.down = true },
		errNotThere:  func(w *world, replica *host) { replica.process.exit(); w.run(10 * ms) },
	} {
		eachSeed(t, false, func(w *world, master, replica, _ *host) {
			p := master.process
			fault(w, replica)
			w.require(p.Transfer(p.local(), replica.addr) == nil, "the switchover began")
			p.obey()
			w.await("outcome", 3*time.Second, func() bool { return p.outcome != nil })
			w.require(p.outcome != nil && errors.Is(p.outcome.Err, want), "it failed with: "+want.Error())
			w.awaitAck(3 * time.Second)
			w.require(w.master() == p, "the master went on")
		})
	}
}

func TestAMasterThatStopsWaitsForAReplicaThatIsCopying(t *testing.T) {
	eachSeed(t, false, func(w *world, master, replica, other *host) {
		replica.process.exit()
		other.process.exit()
		w.run(2 * time.Second)
		replica.start()
		w.await("copy", time.Second, func() bool { return w.copies > 0 })
		master.process.leave()
		w.awaitMaster(4*time.Second, master)
		w.require(w.emptiedEpoch == 1, "the successor has the cache")
	})
}

func TestAGroupRestartsFromItsNewestSnapshotInAnyOrder(t *testing.T) {
	eachSeed(t, true, func(w *world, _, _, _ *host) {
		w.stopAll()
		w.await("stop", 15*time.Second, func() bool {
			return w.hosts[0].process == nil && w.hosts[1].process == nil && w.hosts[2].process == nil
		})
		for _, h := range w.hosts {
			w.after(w.upTo(simLoneTimeout*3/4), h.start)
		}
		w.await("group", 2*simLoneTimeout, w.whole)
		w.require(w.emptiedEpoch == 1, "it kept the cache")
	})
}

func TestALoneMasterThatCrashesIsFollowedAtOnceAtItsAddress(t *testing.T) {
	eachSeed(t, false, func(w *world, master, replica, other *host) {
		replica.process.exit()
		other.process.exit()
		w.run(3 * time.Second)
		master.process.exit()
		master.start()
		w.awaitMaster(500*ms, nil)
	})
}

func TestAMemberThatStopsUnawareOfItsEmptyStartBringsNothingBack(t *testing.T) {
	eachSeed(t, true, func(w *world, master, replica, other *host) {
		w.isolate(replica, 6*time.Second)
		w.run(5 * time.Second)
		master.process.exit()
		other.process.exit()
		replica.zkLate = true
		w.await("empty start", 3*simLoneTimeout, func() bool { return w.emptiedEpoch == 2 })
		replica.process.leave()
		w.await("stop", 5*time.Second, func() bool { return replica.process == nil })
		replica.zkLate = false
		replica.start()
		w.awaitAck(2 * simLoneTimeout)
	})
}
