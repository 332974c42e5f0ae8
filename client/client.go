package client

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// A Client sends commands to the nodes that own their keys. It is safe for
// concurrent use.
type Client struct {
	router     *router
	preference ReadPreference
}

// New returns a client, which the caller must close. With ZooKeeper it first
// reads the list of nodes, within ctx and the session timeout. It connects to
// each node on first use; [Client.Ping] checks them sooner.
func New(ctx context.Context, config Config) (*Client, error) {
	cfg := config.withDefaults()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	c := &Client{router: newRouter(cfg), preference: cfg.ReadPreference}
	if len(cfg.ZooKeeper) > 0 {
		if err := watchZooKeeper(ctx, c.router); err != nil {
			c.Close()
			return nil, err
		}
		return c, nil
	}
	var fixed listing
	for _, addr := range cfg.Servers {
		fixed.members = append(fixed.members, zookeeper.Member{Addr: addr})
	}
	c.router.update(fixed)
	return c, nil
}

// Close ends the calls in progress with [ErrClosed], leaves ZooKeeper and drops
// every connection. It first cancels the loaders of [Client.GetOrLoad], and takes
// up to a second to give up their leases. It may be called again, and always returns nil.
func (c *Client) Close() error {
	c.router.close()
	return nil
}

// WithReadPreference returns a client that shares c's connections but reads as p
// says. Closing either closes both.
func (c *Client) WithReadPreference(p ReadPreference) *Client {
	return &Client{router: c.router, preference: p}
}

// masters returns a client for reads on which a write will rest.
func (c *Client) masters() *Client { return c.WithReadPreference(ReadMaster) }

// Nodes returns the sorted addresses of the nodes now known, slaves included.
func (c *Client) Nodes() []string {
	return slices.Sorted(maps.Keys(c.router.view.Load().nodes))
}

// Owner returns the address to which a write of key would now go, or "" if the
// cluster is empty.
func (c *Client) Owner(key string) string {
	if g := c.router.view.Load().groupOf(key, ""); g != nil {
		return g.writer.Load().addr
	}
	return ""
}

// Ping checks that every master answers.
func (c *Client) Ping(ctx context.Context) error {
	return c.broadcast(ctx, "Ping", newCommand("version", replyVersion).end(), nil)
}

// FlushAll removes every item from every master. Each is asked, since only
// the nodes of a Quiver cluster pass a flush on to the others.
func (c *Client) FlushAll(ctx context.Context) error {
	return c.broadcast(ctx, "FlushAll", newCommand("flush_all", replyOK).end(), nil)
}

// FlushPrefix removes from every master the items whose keys begin with prefix
// and a colon. The empty prefix stands for keys that have none.
func (c *Client) FlushPrefix(ctx context.Context, prefix string) error {
	if prefix == "" {
		prefix = "<null>"
	}
	// The delay keeps a prefix named "noreply" from being the last word.
	cmd := newCommand("flush_prefix", replyOK).need(arcusCommands).name("prefix", prefix).int(0).end()
	return c.broadcast(ctx, "FlushPrefix", cmd, ErrNotFound)
}

// broadcast runs cmd on every group at once, and ignores the harmless answer.
func (c *Client) broadcast(ctx context.Context, method string, cmd *command, harmless error) (err error) {
	ctx, end := c.begin(ctx, Call{Method: method})
	defer func() { end(err) }()
	names := slices.Sorted(maps.Keys(c.router.view.Load().groups))
	if len(names) == 0 {
		return c.send(ctx, cmd) // Fails as any call does.
	}
	errs := make([]error, len(names))
	var running sync.WaitGroup
	for i, name := range names {
		running.Go(func() { _, errs[i] = doOn(ctx, c, name, cmd, cmd.parseStatus) })
	}
	running.Wait()
	return join(slices.DeleteFunc(errs, func(err error) bool { return err == nil || err == harmless })) //nolint:errorlint // Answers are never wrapped.
}
