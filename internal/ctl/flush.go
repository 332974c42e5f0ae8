package ctl

import (
	"errors"
	"fmt"
	"time"

	"github.com/quiver-cache/quiver/internal/textconn"
)

// Flush says when items are removed, and where.
type Flush struct {
	Delay time.Duration
	// Cluster has the node pass the flush on to every member, and Node has it flush only itself.
	Cluster, Node bool
}

// All removes every item. In a cluster it must be told how far to reach, since one
// wrong guess would leave old values, and the other would empty every node.
func (f Flush) All(c *textconn.Conn, out Output) error {
	wide, err := f.prepare(c)
	if err != nil {
		return err
	}
	if wide && !f.Cluster {
		return fmt.Errorf("%s is one node of a cluster; give --cluster to flush every member, or --node for this one alone", c.Addr)
	}
	if err := c.Expect(fmt.Sprintf("flush_all %d", f.Delay/time.Second), "OK"); err != nil {
		return err
	}
	name := c.Addr
	if f.Cluster {
		name = "the cluster"
	}
	return out.Result(map[string]any{"cluster": f.Cluster, "delay_seconds": f.Delay.Seconds()}, []string{f.done(name)})
}

// Prefix removes a prefix's items, from the whole cluster unless Node is set. A prefix
// without items is no error, since it is already as it should be.
func (f Flush) Prefix(c *textconn.Conn, out Output, prefix string) error {
	name, err := prefixName(prefix)
	if err != nil {
		return err
	}
	wide, err := f.prepare(c)
	if err != nil {
		return err
	}
	reply, err := c.Ask(fmt.Sprintf("flush_prefix %s %d", name, f.Delay/time.Second))
	message := f.done(name)
	switch {
	case err != nil:
		return err
	case reply == "NOT_FOUND":
		message = "no items have the prefix " + name
	case reply != "OK":
		return &textconn.ReplyError{Reply: reply}
	}
	if wide {
		message += " (on every member of the cluster)"
	} else if f.Node {
		message += " (on " + c.Addr + " alone)"
	}
	return out.Result(map[string]any{"prefix": name, "found": reply == "OK", "delay_seconds": f.Delay.Seconds()}, []string{message})
}

// prepare makes sure that a flush on the connection reaches as far as it should, and no further.
// It reports whether that is the whole cluster.
func (f Flush) prepare(c *textconn.Conn) (wide bool, err error) {
	const longestDelay = 30 * 24 * time.Hour // The server would read more as a date.
	if f.Delay < 0 || f.Delay > longestDelay || f.Delay%time.Second != 0 {
		return false, errors.New("--delay must be whole seconds, from 0 to 30 days")
	}
	if f.Node {
		_, err := c.Exchange("local") // A server that does not know the command passes no flush on.
		return false, err
	}
	o, err := askOwnership(c)
	if err == nil && o == nil && f.Cluster {
		return false, notInCluster(c)
	}
	return f.Cluster || o.isPart(), err
}

func (f Flush) done(name string) string {
	if f.Delay > 0 {
		return fmt.Sprintf("%s will be flushed in %v", name, f.Delay)
	}
	return "flushed " + name
}
