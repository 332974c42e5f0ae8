package ctl

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/textconn"
)

var errMoving = errors.New("the cluster's keys are moving; try again when `quiverctl cluster` shows no hand-over")

// owner is a server that takes a part of a restore, or all of it.
type owner struct {
	*textconn.Conn
	// before are its stats from before the restore.
	before textconn.Stats
}

// owners returns the servers that must all get a stream if each of its keys is to be stored: the
// target alone, or the master of each member of its cluster. It waits a little for keys that are moving.
func (t Transfer) owners(ctx context.Context, target *textconn.Conn) (owners []owner, hangUp func(), err error) {
	for deadline := time.Now().Add(t.Options.Timeout); ; {
		dialled, cancel := context.WithCancel(ctx)
		if owners, err = t.findOwners(dialled, target); err == nil {
			return owners, cancel, nil
		}
		cancel()
		if !errors.Is(err, errMoving) || time.Now().After(deadline) || !sleep(ctx, pollInterval) {
			return nil, nil, err
		}
	}
}

// findOwners leaves it to the end of ctx to close the connections that it opens.
func (t Transfer) findOwners(ctx context.Context, target *textconn.Conn) (owners []owner, err error) {
	stats, err := target.Stats()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", target.Addr, err)
	}
	switch o := ownershipIn(stats); {
	case o != nil && !o.Settled:
		return nil, errMoving
	case o == nil || o.Share == 1 && slices.Contains([]string{"", "master"}, stats.Get("repl_role")):
		return []owner{{target, stats}}, nil // Its published address may be out of reach from here.
	}
	addrs, err := discover(target)
	if err != nil {
		return nil, fmt.Errorf("asking %s for the members of its cluster: %w", target.Addr, err)
	}
	shares, foreign := 0.0, false
	for _, addr := range addrs {
		member := owner{}
		if member.Conn, err = t.Options.DialServer(ctx, addr); err == nil {
			member.before, err = member.Stats()
		}
		if err != nil {
			return nil, fmt.Errorf("the member %s: %w", addr, err)
		}
		switch o := ownershipIn(member.before); {
		case o == nil: // It would store the other members' keys too.
			foreign = true
		case !o.Settled:
			return nil, errMoving
		case o.Share > 0:
			owners, shares = append(owners, member), shares+o.Share
		}
	}
	// Each share is rounded up to a millionth. A group that has no master just now is missing from the list.
	if len(owners) == 0 || !foreign && math.Abs(shares-1) > float64(len(owners))*1.1e-6 {
		return nil, errMoving
	}
	return owners, nil
}

// discover returns the addresses in the answer to "config get cluster".
func discover(c *textconn.Conn) (addrs []string, err error) {
	const nodesLine = 3 // It follows the heading and the version.
	lines := 0
	err = c.Each("config get cluster", func(line string) error {
		if lines++; lines != nodesLine {
			return nil
		}
		for node := range strings.FieldsSeq(line) {
			_, rest, _ := strings.Cut(node, "|")
			ip, port, _ := strings.Cut(rest, "|")
			addr, err := netip.ParseAddrPort(net.JoinHostPort(ip, port))
			if err != nil || strings.Contains(ip, "/") { // A slash would make it a unix socket.
				return &textconn.ReplyError{Reply: line}
			}
			addrs = append(addrs, addr.String())
		}
		return nil
	})
	return addrs, err
}

// sameOwnership reports whether a server owns what it did at the start of the restore.
func (o owner) sameOwnership(after textconn.Stats) bool {
	then, now := ownershipIn(o.before), ownershipIn(after)
	return then == nil || now != nil && now.Share == then.Share && now.KeysOut == then.KeysOut && now.KeysIn == then.KeysIn && now.Settled
}
