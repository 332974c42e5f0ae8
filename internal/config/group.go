package config

import (
	"errors"
	"math/bits"
	"slices"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const defaultBacklogBytes = 64 * mib

var groupFlags = []*option{
	{name: "group", arg: "NAME", help: "Join this replication group of one master and up to two replicas.",
		set: into(groupName, func(p *parser, name string) { p.Config.Cluster.Group = name })},
	{name: "group-login", arg: "FILE", help: "The user:password with which a replica logs in to its master. The user needs the full role.",
		set: into(nonEmpty, func(p *parser, path string) { p.Config.Cluster.LoginFile = path })},
	{name: "group-backlog", arg: "SIZE", help: "How far a replica may fall behind, in MiB unless a unit is given; rounded up to a power of two. Default: 64.",
		set: into(size(mib, mib, 64*gib), func(p *parser, n int64) { p.Config.Cluster.BacklogBytes = 1 << bits.Len64(uint64(n-1)) })},
}

func groupName(text string) (string, error) { return text, zookeeper.CheckGroup(text) }

// finishGroup runs once the listeners are known.
func (p *parser) finishGroup() error {
	c := &p.Config.Cluster
	switch {
	case c.Group == "" && (c.LoginFile != "" || c.BacklogBytes != 0):
		return errors.New("--group-login and --group-backlog need --group")
	case c.Group == "":
		return nil
	case p.Config.ForbidDump:
		return errors.New("--group does not go with -X, since a replica dumps its master")
	case !slices.ContainsFunc(p.Config.Listeners, func(l Listener) bool { return l.Network == "tcp" && l.Protocol != Binary }):
		return errors.New("--group needs the text protocol, in which replicas and their clients speak, so it goes with neither -S nor -B binary")
	case p.Config.AuthFile != "" && c.LoginFile == "":
		return errors.New("--group with -Y needs --group-login, a file with the user:password for reaching the master")
	}
	if c.BacklogBytes == 0 {
		c.BacklogBytes = defaultBacklogBytes
	}
	// A change takes a little more room than its item.
	if largest := c.BacklogBytes / 4; p.Config.Limits.MaxItemBytes >= largest {
		p.notice("a replica drops an item that is stored with about %s or more, a quarter of --group-backlog", formatSize(int64(largest)))
	}
	return nil
}
