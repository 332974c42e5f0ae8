package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// Plain is the member of a cluster without replication: one znode, and one
// place on the ring under its address.
type Plain struct{}

// Serve implements [Member].
func (Plain) Serve(ctx context.Context, s *Session) error {
	const root = zookeeper.Plain
	service, err := s.Service(ctx, root)
	if err != nil {
		return err
	}
	if err := s.Register(ctx, root, service, s.Self); errors.Is(err, zk.ErrNoNode) {
		return fmt.Errorf("%w; create it, or give --service", err)
	} else if err != nil {
		return err
	}
	for {
		members, err := s.Members(ctx, root, service)
		if err != nil {
			return err
		}
		if _, listed := members[s.Self.Name()]; !listed {
			return ErrRemoved
		}
		var names []string
		for _, member := range members {
			names = append(names, member.RingName())
		}
		s.SetRing(s.Self.RingName(), names)
		s.Joined()
		select {
		case <-s.Changes():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
