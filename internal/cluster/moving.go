package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/handover"
	"github.com/quiver-cache/quiver/internal/cluster/layout"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// fenceTimeout bounds the wait for a group's replicas.
const fenceTimeout = 5 * time.Second

var errNotAdmitted = errors.New("the layout has no such hand-over for this node")

// transfer is the goroutine that gives the keys of an attempt.
type transfer struct {
	cancel context.CancelFunc
	// frozen is closed when the arcs are.
	frozen chan struct{}
}

// obeyGiving needs the lock.
func (k *keeper) obeyGiving(ready layout.Ready) {
	if ready.Abandon {
		k.transfer.cancel()
		k.transfer = nil
	}
	if plan := ready.Copy; plan != nil {
		ctx, cancel := context.WithCancel(k.life)
		t := &transfer{cancel, make(chan struct{})}
		k.transfer = t
		k.tasks.Go(func() { k.reportTransfer(ctx, plan.Attempt, k.give(ctx, plan, t.frozen)) })
	}
	if ready.Finish {
		close(k.transfer.frozen)
	}
}

func (k *keeper) give(ctx context.Context, plan *layout.Plan, frozen <-chan struct{}) error {
	if k.inGroup() {
		fencing, cancel := context.WithTimeout(ctx, fenceTimeout)
		defer cancel()
		if err := k.cache.LogFence(fencing, plan.Attempt); err != nil {
			return err
		}
	}
	to := map[string]handover.Receiver{}
	for name, node := range plan.To {
		to[name] = handover.Receiver(node)
	}
	t, err := k.mover.Copy(ctx, handover.Plan{From: k.name(), Attempt: plan.Attempt, Moves: plan.Moves, To: to})
	if err != nil {
		return err
	}
	defer t.Close()
	k.call(func(now time.Duration) { k.machine.Copied(now, plan.Attempt) })
	select {
	case <-frozen:
		return t.Finish(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (k *keeper) reportTransfer(ctx context.Context, attempt uint64, err error) {
	if err == nil {
		k.call(func(now time.Duration) { k.machine.Finished(now, attempt) })
		return
	}
	if ctx.Err() == nil {
		k.log.Warn().Err(err).Msg("a hand-over has failed; the keys stay here until the next")
	}
	receiver := ""
	if failure, named := errors.AsType[*handover.ReceiverError](err); named {
		receiver = failure.Name
	}
	k.call(func(now time.Duration) { k.machine.Failed(now, attempt, receiver) })
}

// reception is a hand-over that another member has offered.
type reception struct {
	end context.CancelFunc
	// admitted gets the arcs, once their keys may come.
	admitted chan layout.Arcs
}

// obeyReceiving needs the lock.
func (k *keeper) obeyReceiving(ready layout.Ready) {
	for _, admission := range ready.Admitted {
		k.sessions[admission.Attempt].admitted <- admission.Arcs
	}
	for _, attempt := range ready.Ended {
		k.sessions[attempt].end()
	}
	if ready.Drop != nil {
		k.tasks.Go(func() {
			err := k.drop(ready.Drop)
			k.call(func(now time.Duration) { k.machine.Dropped(now, err == nil) })
		})
	}
}

// admit is a [handover.Admit].
func (k *keeper) admit(ctx context.Context, from string, attempt uint64) (ring.Table[bool], context.Context, func(), error) {
	session, end := context.WithCancel(k.life)
	r, asked := &reception{end, make(chan layout.Arcs, 1)}, false
	k.call(func(now time.Duration) {
		if asked = k.machine.Receive(now, from, attempt); asked {
			k.sessions[attempt] = r
		}
	})
	if !asked {
		end()
		return nil, nil, nil, errNotAdmitted
	}
	done := func() {
		end()
		k.call(func(now time.Duration) {
			k.machine.Received(now, attempt)
			delete(k.sessions, attempt)
		})
	}
	select {
	case arcs := <-r.admitted:
		return arcs, session, done, nil
	case <-session.Done():
	case <-ctx.Done():
	}
	done()
	return nil, nil, nil, errNotAdmitted
}

func (k *keeper) drop(arcs layout.Arcs) error {
	if k.inGroup() || !slices.Equal(arcs, ring.Uniform(true)) {
		return k.mover.Drop(k.life, arcs)
	}
	if k.loaded && k.snapshotLabel() == k.label {
		k.log.Warn().Msg("discarded the snapshot's items, since other nodes may have taken writes for them")
	}
	k.cache.Clear()
	return nil
}

// snapshotLabel returns the label for a plain node's snapshot.
func (k *keeper) snapshotLabel() uint64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.machine == nil {
		return k.label
	}
	return k.machine.Label()
}
