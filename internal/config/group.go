package config

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const defaultBacklogBytes = 64 * mib

var groupFlags = []*option{
	{name: "group", arg: "NAME", help: "Join this replication group of one master and up to two replicas.",
		set: into(groupName, func(p *parser, name string) { p.Config.Cluster.Group = name })},
	{name: "group-async", help: "Acknowledge a write without waiting for the replicas. A failover can then lose the last writes.",
		set: into(boolean, func(p *parser, on bool) { p.Config.Cluster.Async = on })},
	{name: "group-login", arg: "FILE", help: "The user:password with which a replica logs in to its master. The user needs the full role.",
		set: into(nonEmpty, func(p *parser, path string) { p.Config.Cluster.LoginFile = path })},
	{name: "group-backlog", arg: "SIZE", help: "How far a replica may fall behind and still resume, in MiB unless a unit is given; rounded up to a power of two. Default: 64.",
		set: into(size(mib, mib, 64*gib), func(p *parser, n int64) { p.Config.Cluster.BacklogBytes = 1 << bits.Len64(uint64(n-1)) })},
}

func groupName(text string) (string, error) { return text, zookeeper.CheckGroup(text) }

// finishGroup runs once the listeners are known.
func (p *parser) finishGroup() error {
	c := &p.Config.Cluster
	switch {
	case c.Group == "" && (c.LoginFile != "" || c.BacklogBytes != 0 || c.Async):
		return errors.New("--group-async, --group-login and --group-backlog need --group")
	case c.Group == "":
		return nil
	case p.Config.ForbidDump:
		return errors.New("--group does not go with -X, since a replica dumps its master")
	case !slices.ContainsFunc(p.Config.Listeners, func(l Listener) bool { return l.Network == "tcp" && l.Protocol != Binary }):
		return errors.New("--group needs the text protocol, in which replicas and their clients speak, so it goes with neither -S nor -B binary")
	case p.Config.AuthFile != "" && c.LoginFile == "":
		return errors.New("--group with -Y needs --group-login, a file with the user:password for reaching the master")
	}
	// A change may take a quarter of the backlog, and is a little larger than its item.
	least := 1 << bits.Len(uint(4*(p.Config.Limits.MaxItemBytes+p.Config.Limits.MaxItemBytes/64+1024)))
	if c.BacklogBytes != 0 && c.BacklogBytes < least {
		p.notice("--group-backlog is raised to %s, so that it has room for the largest item", formatSize(int64(least)))
	}
	c.BacklogBytes = max(cmp.Or(c.BacklogBytes, defaultBacklogBytes), least)
	return nil
}
