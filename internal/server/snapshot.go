package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quiver-cache/quiver/internal/process"
	"github.com/quiver-cache/quiver/internal/snapshot"
)

const progressInterval = 2 * time.Second

// errStopped ends a start that a signal has cut short, which is no failure.
var errStopped = errors.New("stopped while starting")

// openSnapshot runs before the ports are bound, since it may wait for the last server.
func (n *node) openSnapshot() error {
	if n.cfg.SnapshotFile == "" {
		return nil
	}
	opts := snapshot.Options{Log: n.log, Interval: progressInterval, Busy: func() { n.warn(process.NotifyBusy(), "cannot notify systemd") }}
	return n.unlessStopped(func(ctx context.Context) (err error) {
		if n.snapshot, err = snapshot.Open(ctx, n.cfg.SnapshotFile, opts); err != nil {
			return process.WithExitCode(process.ExitUsage, fmt.Errorf("cannot keep a snapshot in %s: %w", n.cfg.SnapshotFile, err))
		}
		return nil
	})
}

// load runs once the ports are bound, so that a start that fails does not use the snapshot up.
func (n *node) load() error {
	if n.snapshot == nil {
		return nil
	}
	return n.unlessStopped(func(ctx context.Context) error {
		label, err := n.server.Cache.Load(ctx, n.snapshot)
		if err != nil {
			return process.WithExitCode(process.ExitOSError, fmt.Errorf("cannot load %s: %w", n.cfg.SnapshotFile, err))
		}
		if n.server.Cluster != nil {
			n.server.Cluster.Loaded(label)
		}
		if n.server.Group != nil {
			n.server.Group.Loaded(label)
		}
		return nil
	})
}

// unlessStopped lets a stop signal cancel work. If the work ends well all the
// same, the server starts, and then stops in the usual way.
func (n *node) unlessStopped(work func(context.Context) error) error {
	ctx, cancel := process.UntilStop(n.signals)
	defer cancel()
	err := work(ctx)
	if errors.Is(err, context.Canceled) {
		n.log.Info().Msg("stopping before the cache was loaded; the snapshot is untouched")
		return errStopped
	}
	return err
}

// stopServer saves the cache, unless the cluster has dropped this node: clients
// have then been writing its keys elsewhere.
func (n *node) stopServer(leaving error) error {
	if n.snapshot == nil {
		return n.server.Stop()
	}
	defer n.snapshot.Close()
	if process.ExitCode(leaving) == process.ExitFailStop {
		n.log.Warn().Msg("not saving the cache, which may be stale")
		return n.server.Stop()
	}
	n.snapshot.Stopping()
	return n.server.StopAfter(func() error {
		var label uint64
		if n.server.Group != nil {
			label = n.server.Group.Label()
		} else if n.server.Cluster != nil {
			label = n.server.Cluster.Label()
		}
		if err := n.server.Cache.Save(n.snapshot, label); err != nil {
			return process.WithExitCode(process.ExitOSError, fmt.Errorf("the cache was not saved to %s: %w", n.cfg.SnapshotFile, err))
		}
		return nil
	})
}
