package ctl

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// Switchover has a group's master hand over to the replica at an address, or to
// any if that is empty. It returns once clients can see the new master.
func (cl *Cluster) Switchover(ctx context.Context, o *Options, out Output, group, to string) error {
	if err := zookeeper.CheckGroup(group); err != nil {
		return err
	}
	if err := textconn.CheckWord("--to", to); to != "" && err != nil {
		return err
	}
	master, err := cl.masterOf(ctx, o, group)
	if err != nil {
		return err
	}
	c, err := o.DialServer(ctx, master)
	if err != nil {
		return err
	}
	defer c.Close()
	reply, err := c.Ask(strings.TrimSpace("switchover " + to))
	successor, ok := strings.CutPrefix(reply, "OK ")
	if err == nil && !ok {
		err = &textconn.ReplyError{Reply: reply}
	}
	if err != nil {
		return fmt.Errorf("asking %s to hand over: %w", master, err)
	}
	result := struct {
		Group    string `json:"group"`
		Master   string `json:"master"`
		Previous string `json:"previous_master"`
	}{group, successor, master}
	text := fmt.Sprintf("the master of %s is now %s, in place of %s", group, successor, master)
	if successor == master {
		text = fmt.Sprintf("the master of %s is %s already", group, master)
	}
	return out.Result(result, []string{text})
}

func (cl *Cluster) masterOf(ctx context.Context, o *Options, group string) (string, error) {
	l, err := cl.list(ctx, o)
	if err != nil {
		return "", err
	}
	members := slices.DeleteFunc(l.members, func(m zookeeper.Member) bool { return m.Group != group })
	switch {
	case len(members) == 0:
		return "", fmt.Errorf("the service %q has no group %q", cl.Service, group)
	case members[0].Role != zookeeper.Master:
		return "", fmt.Errorf("the group %q has no master", group)
	}
	return members[0].Addr, nil
}
