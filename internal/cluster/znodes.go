package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// expiryTimeouts is how many session timeouts a crashed run's znode gets to expire.
const expiryTimeouts = 3

// Service returns the node's service code. With --service it creates what the
// service lacks under root; otherwise it reads the operator's mapping there. The
// node then keeps the service's layout until ctx ends.
func (s *Session) Service(ctx context.Context, root zookeeper.Root) (string, error) {
	service, err := s.findService(ctx, root)
	if err != nil {
		return "", err
	}
	s.node.service.Store(&service)
	if err := s.putRunningNodesFirst(ctx, root, service); err != nil {
		return "", err
	}
	if err := s.noteOrigin(ctx, root.CacheList(service)); err != nil {
		return "", err
	}
	return service, s.keepLayout(ctx, root, service)
}

func (s *Session) findService(ctx context.Context, root zookeeper.Root) (string, error) {
	if service := s.node.config.Service; service != "" {
		if err := s.refuseMixing(ctx, root, service); err != nil {
			return "", err
		}
		// The client list comes first, since a client that finds the cache list registers there.
		return service, s.Ensure(ctx, root.ClientList(service), root.CacheList(service))
	}
	// The server that we reached may not have heard of a new mapping yet.
	if err := Retry(ctx, func() error { _, err := s.Sync("/"); return err }); err != nil {
		return "", err
	}
	for id := range s.mappingIDs {
		var children []string
		err := Retry(ctx, func() (err error) { children, _, err = s.Children(root.Mapping(id)); return err })
		switch {
		case errors.Is(err, zk.ErrNoNode):
			continue
		case err != nil:
			return "", fmt.Errorf("reading %s: %w", root.Mapping(id), err)
		case len(children) != 1:
			return "", fmt.Errorf("%s must have one child, the service code, but has %d", root.Mapping(id), len(children))
		}
		service := zookeeper.ParseMapping(children[0])
		if err := zookeeper.CheckService(service); err != nil {
			return "", err
		}
		return service, s.refuseMixing(ctx, root, service)
	}
	return "", fmt.Errorf("no mapping names this node's service; give --service, or create %s/CODE", root.Mapping(s.Self.Addr))
}

// refuseMixing keeps groups and plain nodes out of each other's service. A client that
// finds a list of groups, even an empty one, ignores the plain nodes.
func (s *Session) refuseMixing(ctx context.Context, root zookeeper.Root, service string) error {
	other := zookeeper.Plain.CacheList(service)
	if root == zookeeper.Plain {
		other = zookeeper.Replicated.CacheList(service)
	}
	var exists bool
	var stat *zk.Stat
	switch err := Retry(ctx, func() (err error) { exists, stat, err = s.Exists(other); return err }); {
	case err != nil || !exists:
		return err
	case root == zookeeper.Plain:
		return fmt.Errorf("the service %s is one of replication groups; give --group, or stop them and delete %s", service, other)
	case stat.NumChildren > 0:
		return fmt.Errorf("the service %s has nodes without a group, listed in %s; stop them, or give another --service", service, other)
	}
	return nil
}

// mappingIDs yields the names under which an operator may have mapped the node.
// Arcus takes its host's name from DNS, which is asked only if need be.
func (s *Session) mappingIDs(yield func(string) bool) {
	ip, port, _ := net.SplitHostPort(s.Self.Addr)
	if !yield(s.Self.Addr) || !yield(s.Self.Hostname+":"+port) {
		return
	}
	if !netip.MustParseAddr(ip).IsLoopback() {
		ctx, cancel := context.WithTimeout(s.ctx, zookeeper.LookupTimeout)
		defer cancel()
		names, _ := net.DefaultResolver.LookupAddr(ctx, ip) // Many hosts have none.
		for _, name := range names {
			if !yield(plainHostname(strings.TrimSuffix(name, ".")) + ":" + port) {
				return
			}
		}
	}
	yield(ip)
}

// Ensure creates persistent znodes and their parents, unless they exist.
func (s *Session) Ensure(ctx context.Context, znodes ...string) error {
	for _, znode := range znodes {
		// Check first: an ACL may forbid creating a znode even though it exists.
		var exists bool
		err := Retry(ctx, func() (err error) { exists, _, err = s.Exists(znode); return err })
		if err == nil && !exists {
			if err := s.Ensure(ctx, path.Dir(znode)); err != nil {
				return err
			}
			err = Retry(ctx, func() error { _, err := s.Create(znode, nil, zk.FlagPersistent, zookeeper.OpenACL); return err })
		}
		if err != nil && !errors.Is(err, zk.ErrNodeExists) {
			return fmt.Errorf("creating %s: %w", znode, err)
		}
	}
	return nil
}

// Members reads and watches a service's cache list, leaving out names that do not parse.
func (s *Session) Members(ctx context.Context, root zookeeper.Root, service string) (map[string]zookeeper.Member, error) {
	var list zookeeper.List
	err := Retry(ctx, func() (err error) { list, err = s.WatchList(root, root.CacheList(service)); return err })
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", root.CacheList(service), err)
	}
	for _, err := range list.Malformed {
		s.Log.Warn().Err(err).Msg("ignoring a znode in the cache list")
	}
	return list.Members, nil
}

// AwaitVacancy waits until no other session lists this node's address, whatever
// the role or host name beside it. That is a crashed run, whose znode will expire.
func (s *Session) AwaitVacancy(ctx context.Context, root zookeeper.Root, service string) error {
	members, err := s.Members(ctx, root, service)
	for name, member := range members {
		if err == nil && member.Addr == s.Self.Addr {
			err = s.awaitExpiry(ctx, root.CacheList(service)+"/"+name)
		}
	}
	return err
}

func (s *Session) awaitExpiry(ctx context.Context, znode string) error {
	limit := max(expiryTimeouts*s.Timeout(), minJoinWait)
	for deadline := time.After(limit); ; {
		var exists bool
		var stat *zk.Stat
		err := Retry(ctx, func() (err error) { exists, stat, err = s.WatchExists(znode); return err })
		switch {
		case err != nil || !exists || stat.EphemeralOwner == s.SessionID():
			return err
		case stat.EphemeralOwner == 0:
			return fmt.Errorf("%s is not ephemeral and will never lapse; delete it", znode)
		}
		s.Log.Warn().Str("znode", znode).Msg("waiting for the znode of an earlier run to lapse")
		select {
		case <-s.Changes():
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-deadline:
			return fmt.Errorf("%s has not lapsed in %v; does another node publish %s?", znode, limit, s.Self.Addr)
		}
	}
}

// Register lists m in a service until the session ends, and records that in the
// server log. It first waits as [Session.AwaitVacancy] does.
func (s *Session) Register(ctx context.Context, root zookeeper.Root, service string, m zookeeper.Member) error {
	if err := s.AwaitVacancy(ctx, root, service); err != nil {
		return err
	}
	znode := root.CacheList(service) + "/" + m.Name()
	data := fmt.Appendf(nil, "%dMB", s.node.cache.Limits().MemoryBytes>>20)
	err := Retry(ctx, func() error {
		_, err := s.Create(znode, data, zk.FlagEphemeral, zookeeper.OpenACL)
		if !errors.Is(err, zk.ErrNodeExists) {
			return err
		}
		// An earlier try may have succeeded without our hearing of it.
		exists, stat, statErr := s.Exists(znode)
		if statErr != nil || exists && stat.EphemeralOwner == s.SessionID() {
			return statErr
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("creating %s: %w", znode, err)
	}
	s.Log.Info().Str("znode", znode).Msg("joined the cluster")
	s.record(root, m)
	return nil
}

// record writes to the server log, if an operator has created that. Nothing removes its entries.
func (s *Session) record(root zookeeper.Root, m zookeeper.Member) {
	today := s.node.hub.Clock()
	_, _ = s.Create(root.ServerLogDay(today), nil, zk.FlagPersistent, zookeeper.OpenACL)
	_, _ = s.Create(root.ServerLogEntry(today, m), []byte(s.action), zk.FlagSequence, zookeeper.OpenACL)
}
