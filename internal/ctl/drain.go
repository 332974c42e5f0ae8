package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/quiver-cache/quiver/internal/textconn"
)

const (
	// pollInterval is how often a node is asked how its keys are moving.
	pollInterval = 100 * time.Millisecond
	// Without a terminal, a drain prints at most one line in lineInterval.
	lineInterval = time.Second
)

// Drain has a node give all its keys away.
type Drain struct {
	Out Output
	// Progress gets a bar if it is a terminal, and otherwise a line for each change.
	Progress io.Writer
	// Timeout is how long the node may take to begin. The drain itself has no limit.
	Timeout time.Duration
}

// Run returns once the node owns nothing. If it returns sooner, the node goes on draining.
func (d Drain) Run(ctx context.Context, c *textconn.Conn) error {
	first, err := askOwnership(c)
	if err != nil {
		return err
	}
	if first == nil {
		return notInCluster(c)
	}
	if err := c.Expect("drain", "OK"); err != nil {
		return fmt.Errorf("%s: %w", c.Addr, err)
	}
	show, done := d.display()
	last, err := d.follow(ctx, c, first.Share, show)
	done()
	if err != nil {
		return err
	}
	keys := last.KeysOut - min(first.KeysOut, last.KeysOut)
	return d.Out.Result(map[string]any{"drained": c.Addr, "keys_out": keys}, []string{"drained", c.Addr}, []string{"keys out", strconv.FormatUint(keys, 10)})
}

func notInCluster(c *textconn.Conn) error {
	return fmt.Errorf("%s is in no cluster, or is not a server that forwards", c.Addr)
}

func (d Drain) follow(ctx context.Context, c *textconn.Conn, share float64, show func(done float64, o *ownership)) (*ownership, error) {
	for deadline := time.Now().Add(d.Timeout); ; {
		o, err := askOwnership(c)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the drain may not have finished: %w", err)
		case o == nil || !o.Draining && time.Now().After(deadline):
			return nil, errors.New("the node is not draining; it may have rejoined, or its group may have another master")
		case o.Draining && o.Share == 0:
			return o, nil
		case o.Draining:
			deadline, share = time.Time{}, max(share, o.Share)
			left := o.Share
			if o.Sending {
				left *= 1 - o.Progress
			}
			show(1-left/share, o)
		}
		if !sleep(ctx, pollInterval) {
			return nil, ctx.Err()
		}
	}
}

func (d Drain) display() (show func(done float64, o *ownership), done func()) {
	if isTerminal(d.Progress) {
		const steps = 1000
		bar := progressbar.NewOptions(steps, progressbar.OptionSetWriter(d.Progress), progressbar.OptionSetDescription("draining"), progressbar.OptionClearOnFinish())
		// A bar that reaches its total stops for good, and an attempt may yet fail.
		return func(done float64, _ *ownership) { _ = bar.Set(min(int(done*steps), steps-1)) }, func() { _ = bar.Finish() }
	}
	var last string
	var printedAt time.Time
	return func(done float64, o *ownership) {
		line := fmt.Sprintf("draining: %.0f%% done; the node owns %s of the ring", 100*done, o.share())
		if line != last && time.Since(printedAt) >= lineInterval {
			last, printedAt = line, time.Now()
			_, _ = fmt.Fprintln(d.Progress, line)
		}
	}, func() {}
}
