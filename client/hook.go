package client

import "context"

// A Hook is called as each method that takes a context starts. The call goes on
// with the context that the hook returns, and then passes its error to end. Either
// result may be nil. A hook is called concurrently, once for a call however many
// commands and retries that takes.
type Hook func(ctx context.Context, call Call) (_ context.Context, end func(error))

// A Call describes a call to a [Hook].
type Call struct {
	// Method is the method's name, such as "Get". [Pipeline.Execute] is "Pipeline",
	// and a run of a [Loader] is "Load".
	Method string
	Key    string // The first key, if there is one.
	Keys   int    // How many keys or pipelined commands were given.
}

func callOn(method string, keys ...string) Call {
	call := Call{Method: method, Keys: len(keys)}
	if len(keys) > 0 {
		call.Key = keys[0]
	}
	return call
}

// begin tells the hook of a call. The caller owes one call of the function returned.
func (c *Client) begin(ctx context.Context, call Call) (context.Context, func(error)) {
	var end func(error)
	if hook := c.router.cfg.Hook; hook != nil {
		var inner context.Context
		inner, end = hook(ctx, call)
		if inner != nil {
			ctx = inner
		}
	}
	if end == nil {
		end = func(error) {}
	}
	return ctx, end
}
