package ctl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quiver-cache/quiver/internal/textconn"
)

// Ready fails unless the server says that it is ready. After a failure it asks again, until wait has passed.
func Ready(ctx context.Context, o *Options, out Output, wait time.Duration) error {
	if wait < 0 {
		return errors.New("--wait must not be negative")
	}
	for deadline := time.Now().Add(wait); ; {
		err := askReady(ctx, o)
		if err == nil {
			return out.Result(map[string]bool{"ready": true}, []string{"ready"})
		}
		if time.Until(deadline) <= 0 || !sleep(ctx, min(pollInterval, time.Until(deadline))) {
			return err
		}
	}
}

func askReady(ctx context.Context, o *Options) error {
	c, err := o.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	err = c.Expect("ready", "READY")
	if refusal, ok := errors.AsType[*textconn.ReplyError](err); ok && refusal.Reply == "NOT_READY" {
		return fmt.Errorf("%s is not ready", c.Addr)
	}
	return err
}
