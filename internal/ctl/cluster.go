package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/quiver-cache/quiver/internal/cluster/layout"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/config"
)

// Cluster names a service on ZooKeeper. Without an Ensemble, the server at
// --server is asked for whatever is missing.
type Cluster struct {
	Ensemble, Service string
	ShardKey          bool
}

// listing is a service's cache list.
type listing struct {
	replicated bool
	members    []zookeeper.Member // By group, masters first, then by address.
	malformed  []error
	// unlisted are the nodes that only the layout has: those that are draining, or have just gone.
	unlisted []zookeeper.Member
}

func (cl *Cluster) list(ctx context.Context, o *Options) (*listing, error) {
	if o.Timeout <= 0 {
		return nil, errors.New("--timeout must be positive")
	}
	if cl.Ensemble == "" {
		if err := cl.learn(ctx, o); err != nil {
			return nil, fmt.Errorf("asking %s for its cluster, since there is no --zookeeper: %w", o.Server, err)
		}
	}
	servers, err := config.ParseEnsemble(cl.Ensemble)
	if err != nil {
		return nil, fmt.Errorf("--zookeeper: %w", err)
	}
	if cl.Service == "" {
		return nil, errors.New("give --service")
	}
	if err := zookeeper.CheckService(cl.Service); err != nil {
		return nil, err
	}
	session, err := zookeeper.Connect(ctx, zookeeper.Config{Servers: servers, SessionTimeout: o.Timeout})
	if err != nil {
		return nil, err
	}
	defer session.Close()
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	defer context.AfterFunc(ctx, session.Close)() // Closing fails a request that waits.
	return cl.read(session)
}

// learn asks the server for its ensemble, and for whatever else the flags left out.
func (cl *Cluster) learn(ctx context.Context, o *Options) error {
	c, err := o.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	// Arcus follows the list with a blank line, so this goes last.
	stats, _ := c.Stats("zookeeper")
	cl.Service, cl.ShardKey = cmp.Or(cl.Service, stats.Get("zk_service")), cl.ShardKey || stats.Get("zk_shard_key") == "on"
	cl.Ensemble, err = c.Ask("zkensemble get")
	return err
}

func (cl *Cluster) read(session *zookeeper.Session) (*listing, error) {
	var list zookeeper.List
	root, err := session.FindRoot(cl.Service)
	if err == nil {
		list, err = session.WatchList(root, root.CacheList(cl.Service))
	}
	switch {
	case errors.Is(err, zookeeper.ErrNoService):
		return nil, fmt.Errorf("ZooKeeper at %s has no service %q", cl.Ensemble, cl.Service)
	case err != nil:
		return nil, fmt.Errorf("ZooKeeper at %s: %w", cl.Ensemble, err)
	}
	l := &listing{replicated: root == zookeeper.Replicated, members: list.Sorted(), malformed: list.Malformed}
	// A service of Arcus nodes has no layout, and the list is worth showing without one.
	if data, _, err := session.Get(root.Layout(cl.Service)); err == nil {
		l.addUnlisted(data)
	}
	return l, nil
}

func (l *listing) addUnlisted(encodedLayout []byte) {
	parsed, err := layout.Parse(encodedLayout)
	if err != nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(parsed.Members)) {
		nodes := parsed.Members[name].Nodes
		if len(nodes) == 0 || slices.ContainsFunc(l.members, func(m zookeeper.Member) bool { return m.RingName() == name }) {
			continue
		}
		member := zookeeper.Member{Addr: nodes[0].Addr, Hostname: nodes[0].Hostname}
		if l.replicated {
			member.Group = name
		}
		l.unlisted = append(l.unlisted, member)
	}
}

// PrintOwners says to which node each key's writes go.
func (cl *Cluster) PrintOwners(ctx context.Context, o *Options, out Output, keys []string) error {
	l, err := cl.list(ctx, o)
	if err != nil {
		return err
	}
	if len(l.members) == 0 {
		return fmt.Errorf("the service %q has no member", cl.Service)
	}
	var names []string
	writers := map[string]string{}
	for _, member := range l.members {
		names = append(names, member.RingName())
		if member.Role != zookeeper.Slave {
			writers[member.RingName()] = member.Addr
		}
	}
	type owner struct {
		Key     string `json:"key"`
		Address string `json:"address,omitempty"`
		Group   string `json:"group,omitempty"`
	}
	var owners []owner
	var rows [][]string
	placement := ring.New(names, cl.ShardKey)
	for _, key := range keys {
		name := placement.Owner(key)
		found, row := owner{Key: key, Address: writers[name]}, []string{key, cmp.Or(writers[name], "no master")}
		if l.replicated {
			found.Group, row = name, append(row, name)
		}
		owners, rows = append(owners, found), append(rows, row)
	}
	return out.Result(owners, rows...)
}
