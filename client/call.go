package client

import (
	"context"
	"errors"
)

// A request is the bytes of one command or pipe. They never change once built.
type request struct {
	wire    []byte
	needs   features
	hasData bool // A data line follows the command line.
}

// A call is one attempt at a request on one node.
type call struct {
	request
	// parse reads the reply on the connection's goroutine. What it writes may be
	// read only after done is closed.
	parse func(*reader) error
	node  *node
	conn  *conn
	done  chan struct{}
	err   error

	sent, abandoned bool // Guarded by conn.mu.
}

func (k *call) finish(err error) {
	k.err = err
	close(k.done)
}

// wait returns the call's error, and whether it finished before ctx did. If left
// is closed first, the call is given up as unsent, which suits only a read.
func (k *call) wait(ctx context.Context, left <-chan struct{}) (finished bool, err error) {
	select {
	case <-k.done:
		return true, k.err
	case <-ctx.Done():
	case <-left:
	}
	select {
	case <-k.done: // If both have happened, report the answer.
		return true, k.err
	default:
	}
	sent := k.conn.abandon(k)
	if isClosed(left) {
		return false, k.node.unsent(errNodeLeft)
	}
	if sent {
		return false, outcomeUnknown(k.node.blame(ctx.Err()))
	}
	return false, notExecuted(k.node.blame(ctx.Err()))
}

var errNoNodes = unavailable(errors.New("the cluster has no nodes"))

// do is the whole of a method that sends one command. It tells the hook.
func do[T any](ctx context.Context, c *Client, method string, cmd *command, parse func(*reader) (T, error)) (T, error) {
	ctx, end := c.begin(ctx, callOn(method, cmd.key))
	value, err := doOn(ctx, c, "", cmd, parse)
	end(err)
	return value, err
}

// doOn runs a command on its key's owner, or first on the named group if there
// is one, and follows refusals and redirects.
func doOn[T any](ctx context.Context, c *Client, named string, cmd *command, parse func(*reader) (T, error)) (T, error) {
	var none T
	if cmd.err != nil {
		return none, cmd.err
	}
	retry := c.newRetry(cmd.readOnly)
	for {
		if err := retry.begin(ctx); err != nil {
			return none, giveUp(err, retry.lastCause)
		}
		g := retry.view.groupOf(cmd.key, named)
		if g == nil {
			return none, giveUp(errNoNodes, retry.lastCause)
		}
		var value T
		k := &call{request: cmd.request, parse: func(in *reader) (err error) {
			value, err = parse(in)
			return err
		}}
		g.choose(retry.preference).submit(k, cmd.key)
		_, err := k.wait(ctx, retry.leaving(k.node))
		if err == nil {
			retry.served(k.node)
			return value, nil
		}
		if err := retry.judge(k.node, cmd.key, &named, err); err != nil {
			return none, err
		}
	}
}

// exec is do for a command whose reply is only a status.
func (c *Client) exec(ctx context.Context, method string, cmd *command) error {
	_, err := do(ctx, c, method, cmd, cmd.parseStatus)
	return err
}

// send is exec for one step of a longer method, so it does not tell the hook.
func (c *Client) send(ctx context.Context, cmd *command) error {
	_, err := doOn(ctx, c, "", cmd, cmd.parseStatus)
	return err
}

// together joins commands into one request, so that they reach the server at once.
func together(commands ...*command) (req request) {
	size := 0
	for _, cmd := range commands {
		size += len(cmd.wire)
	}
	req.wire = make([]byte, 0, size)
	for _, cmd := range commands {
		req.wire = append(req.wire, cmd.wire...)
		req.needs |= cmd.needs
		req.hasData = req.hasData || cmd.hasData
	}
	return req
}

// losesStep reports whether, having answered err, the server may take the
// request's data for commands.
func (r request) losesStep(err error) bool {
	e, ok := errors.AsType[*ServerError](err)
	return ok && r.hasData && e.leavesData()
}
