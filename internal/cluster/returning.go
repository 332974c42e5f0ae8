package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// To a node that has just started, a ZooKeeper that has lost its data looks like a new one. If that
// node wrote the first layout, or its group's first state, the running nodes would have to drop their
// keys. So they reserve the znodes that they miss, and it waits for them to write those again.
//
// A reservation only delays a newcomer. No rule of the layout or of a group relies on it.

const (
	// returnTime is how long running nodes get to find an empty ZooKeeper. It is longer than the library's
	// pause between dials. Only the first nodes of an ensemble wait for it, and then record that it has passed.
	returnTime = 1500 * time.Millisecond
	// reservationInterval is how often a newcomer looks whether it may go on.
	reservationInterval = 50 * time.Millisecond
)

// putRunningNodesFirst comes before the node reads the layout or its group's state.
func (s *Session) putRunningNodesFirst(ctx context.Context, root zookeeper.Root, service string) error {
	if err := s.Ensure(ctx, root.Reservations()); err != nil {
		return err
	}
	if s.node.origin.Load() != nil {
		return s.reserve(ctx, root, service)
	}
	return s.awaitReturning(ctx, root, service)
}

// missingZnodes returns those of the layout and the group's state that do not exist.
func (s *Session) missingZnodes(root zookeeper.Root, service string) (missing []string, err error) {
	znodes := []string{root.Layout(service)}
	if group := s.node.config.Group; group != "" {
		znodes = append(znodes, zookeeper.Group(service, group))
	}
	for _, znode := range znodes {
		exists, _, err := s.Exists(znode)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", znode, err)
		}
		if !exists {
			missing = append(missing, znode)
		}
	}
	return missing, nil
}

// reserve is for a node that has had an earlier session. Its reservations last as long as this one.
func (s *Session) reserve(ctx context.Context, root zookeeper.Root, service string) error {
	return Retry(ctx, func() error {
		missing, err := s.missingZnodes(root, service)
		for _, znode := range missing {
			name := root.Reservations() + "/" + zookeeper.Reservation(znode)
			if _, err := s.Create(name, nil, zk.FlagEphemeralSequential, zookeeper.OpenACL); err != nil {
				return fmt.Errorf("creating %s: %w", name, err)
			}
		}
		return err
	})
}

// awaitReturning is for a node's first session. It returns when no running node is known to miss a znode that this one needs.
func (s *Session) awaitReturning(ctx context.Context, root zookeeper.Root, service string) error {
	for began, reported := time.Now(), false; ; time.Sleep(reservationInterval) {
		waited := time.Since(began) >= returnTime
		var missing, reservations []string
		var stat *zk.Stat
		err := Retry(ctx, func() (err error) {
			if missing, err = s.missingZnodes(root, service); len(missing) > 0 {
				reservations, stat, err = s.Children(root.Reservations())
			}
			return err
		})
		switch {
		case err != nil || len(missing) == 0:
			return err
		case isReserved(missing, reservations):
			if waited && !reported {
				reported = true
				s.Log.Warn().Strs("znodes", missing).Msg("waiting for the running nodes to restore what ZooKeeper has lost")
			}
		case stat.DataLength > 0:
			return nil
		case waited:
			_, _ = s.Set(root.Reservations(), []byte("waited"), -1) // Otherwise the next newcomer waits too.
			return nil
		}
	}
}

func isReserved(znodes, reservations []string) bool {
	return slices.ContainsFunc(znodes, func(znode string) bool {
		return slices.ContainsFunc(reservations, func(name string) bool { return strings.HasPrefix(name, zookeeper.Reservation(znode)) })
	})
}
