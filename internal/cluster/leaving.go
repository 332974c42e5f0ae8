package cluster

import (
	"context"
	"errors"
	"time"
)

const (
	// A node that stops gives its hand-over up when it has sent no key for handOverTimeout, or after maxHandOver.
	// One with a snapshot has only handOverTimeout, to save within the 30 s that Kubernetes allows by default.
	handOverTimeout = 20 * time.Second
	maxHandOver     = 10 * time.Minute
	// outageTimeout is how long a node that stops waits for a ZooKeeper that is away.
	outageTimeout = 2 * time.Second
	// quitTimeout bounds the last write to the layout, and the last drop.
	quitTimeout = 3 * time.Second
)

// Drain begins to give all the member's keys away. The node goes on forwarding, and Rejoin
// undoes it. A plain node leaves the cache list. A group stays there, and drains until its master changes.
func (n *Node) Drain() error {
	v := n.keeper.view.Load()
	switch {
	case !n.hasJoined():
		return errors.New("the node is still joining")
	case n.resident != nil && !n.resident.Standing().Master:
		return errors.New("only a group's master can drain it")
	case v.Owns && v.Alone:
		return errors.New("there is no other member to take the keys")
	case n.resident != nil:
		go n.keeper.setDraining(true) // The caller may be a worker.
	default:
		n.setUnlisted(true)
	}
	return nil
}

// setUnlisted has [Plain] take the node off the list and drain it, or list it again.
func (n *Node) setUnlisted(unlisted bool) {
	n.unlisted.Store(unlisted)
	select {
	case n.relist <- struct{}{}:
	default:
	}
}

// Depart begins to leave, and returns at once.
func (n *Node) Depart() {
	if n.departing.Swap(true) {
		return
	}
	if n.resident == nil {
		n.setUnlisted(true)
	}
	go func() {
		if n.resident == nil || n.resident.Standing().Alone {
			n.handOver()
		}
		if n.resident != nil {
			n.leaveErr = n.resident.Leave()
			n.quit(n.resident.Standing().Master)
		}
		close(n.departed)
	}()
}

// Departed is closed, after Depart, when the node has handed over what it can.
func (n *Node) Departed() <-chan struct{} { return n.departed }

// Needed reports whether other nodes may still forward to this one. They would take a closed port for its death.
func (n *Node) Needed() bool {
	return n.resident == nil && n.life.Err() == nil && n.keeper.view.Load().Owns
}

// handOver returns when the member's keys have gone, or will not.
func (n *Node) handOver() {
	if !n.hasJoined() {
		return
	}
	if n.resident != nil {
		n.keeper.setDraining(true)
	}
	limit := maxHandOver
	if n.keeper.config.SnapshotFile != "" {
		limit = handOverTimeout
	}
	ctx, cancel := context.WithTimeout(n.life, limit)
	defer cancel()
	connectedAt, sentAt, sent := time.Now(), time.Now(), uint64(0)
	n.keeper.await(ctx, func(v *view) bool {
		if n.Connected() {
			connectedAt = time.Now()
		}
		if keys := n.keeper.mover.Progress().KeysSent; keys != sent {
			sentAt, sent = time.Now(), keys
		}
		return v.HandedOver || time.Since(connectedAt) > outageTimeout || time.Since(sentAt) > handOverTimeout
	})
	if v := n.keeper.view.Load(); v.Owns && !v.Alone && n.life.Err() == nil {
		n.log.Warn().Float64("share", v.Share).Msg("not all keys could be handed over")
	}
}

// quit tells the other members that this node stops, and ends its sessions.
func (n *Node) quit(last bool) {
	k := n.keeper
	k.call(func(now time.Duration) { k.machine.Quit(now, last) })
	ctx, cancel := context.WithTimeout(n.life, quitTimeout)
	defer cancel()
	k.await(ctx, func(v *view) bool { return v.Done || !n.Connected() })
	n.end(ErrLeft)
}

// Leave departs, and returns once the node's znodes are gone, or ZooKeeper has failed to
// answer. A plain node serves its keys no more. The error says that a resident could not hand over.
func (n *Node) Leave() (err error) {
	if n.life.Err() == nil {
		n.Depart()
		select {
		case <-n.departed:
			err = n.leaveErr
		case <-n.failed:
		}
	}
	if n.resident == nil && !errors.Is(n.Err(), ErrStuck) { // It would wait for the stuck worker.
		n.quit(true)
	}
	<-n.done
	return err
}
