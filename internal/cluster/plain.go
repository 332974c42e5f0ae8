package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/layout"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// Plain is the member of a cluster without replication: one znode, and one
// place on the ring under its address.
type Plain struct{}

// Serve implements [Member]. A node that is off the list keeps its session, for the layout.
func (Plain) Serve(ctx context.Context, s *Session) error {
	n := s.node
	n.lostListing = false
	service, err := s.Service(ctx, zookeeper.Plain)
	if err != nil {
		return err
	}
	for {
		if !n.unlisted.Load() {
			if err := s.stayListed(ctx, service); err != nil {
				return err
			}
		}
		s.Joined()
		n.keeper.setDraining(true)
		for n.unlisted.Load() {
			select {
			case <-n.relist:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
}

// stayListed registers the node, and returns nil once it is off the list again.
func (s *Session) stayListed(ctx context.Context, service string) (err error) {
	const root = zookeeper.Plain
	n := s.node
	if err := s.AwaitVacancy(ctx, root, service); err != nil {
		return err
	}
	// No other run has the address now, so this one may have its arcs.
	n.keeper.setRole(layout.Role{Leads: true})
	n.keeper.setDraining(false)
	entering, cancel := context.WithTimeout(ctx, max(s.Timeout(), minJoinWait)+enterTimeout)
	defer cancel()
	if !n.keeper.await(entering, func(v *view) bool { return v.MayList || n.unlisted.Load() }) {
		return fmt.Errorf("could not enter %s: %w", root.Layout(service), context.Cause(entering))
	}
	if n.unlisted.Load() {
		return nil
	}
	if err := s.Register(ctx, root, service, s.Self); err != nil {
		return err
	}
	s.action = "rejoin"
	defer func() { n.lostListing = n.listed.Swap(false) && err != nil }()
	for !n.unlisted.Load() {
		members, err := s.Members(ctx, root, service)
		if err != nil {
			return err
		}
		if _, listed := members[s.Self.Name()]; !listed {
			n.pause(ErrRemoved)
			return nil
		}
		n.listed.Store(true)
		s.Joined()
		select {
		case <-s.Changes():
		case <-n.relist:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	err = Retry(ctx, func() error { return s.Delete(root.CacheList(service)+"/"+s.Self.Name(), -1) })
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}

// enterTimeout allows for a layout that must be founded again first.
const enterTimeout = 5 * time.Second
