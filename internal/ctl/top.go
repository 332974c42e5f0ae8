package ctl

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// The size of a frame that goes to a file or a pipe.
const plainWidth, plainHeight = 100, 40

// Top is a repeated view of a server.
type Top struct {
	Interval time.Duration
	// Count is the number of frames to print, or 0 to go on until the context ends.
	Count uint
	// Cluster, unless nil, makes it a view of all that cluster's nodes.
	Cluster *Cluster
}

// view is a frame of either kind, and its JSON.
type view interface {
	// lines lays it out in at most height lines.
	lines(width, height int) []line
}

func (f *frame) lines(width, height int) []line { return render(f, width, height) }

// Run takes over the terminal, if there is one and neither JSON nor a count is
// asked for. Otherwise it prints frame after frame, and stops at the first failure.
func (t Top) Run(ctx context.Context, o *Options, out Output) error {
	if t.Interval < 10*time.Millisecond {
		return errors.New("--interval must be at least 10ms")
	}
	if file, ok := out.Writer.(*os.File); ok && !out.JSON && t.Count == 0 &&
		term.IsTerminal(int(file.Fd())) && term.IsTerminal(int(os.Stdin.Fd())) && os.Getenv("TERM") != "dumb" {
		return t.runOnScreen(ctx, o, os.Stdin, file)
	}
	var printed uint
	for f, err := range t.frames(ctx, o) {
		if err == nil {
			err = printFrame(out, f)
		}
		printed++
		if err != nil || printed == t.Count {
			return err
		}
	}
	return nil
}

// frames yields a frame or a failure after each interval, until ctx ends. After a failure it connects again.
func (t Top) frames(ctx context.Context, o *Options) iter.Seq2[view, error] {
	follow := t.follow
	if t.Cluster != nil {
		follow = t.followCluster
	}
	return func(yield func(view, error) bool) {
		for {
			err := follow(ctx, o, func(f view) bool { return yield(f, nil) })
			if err == nil || ctx.Err() != nil || !yield(nil, err) || !sleep(ctx, t.Interval) {
				return
			}
		}
	}
}

// follow shows frames from one connection, and returns nil once no more are wanted.
func (t Top) follow(ctx context.Context, o *Options, show func(view) bool) error {
	c, err := o.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	before, err := takeSample(c)
	if err != nil {
		return err
	}
	for {
		measured, err := measureLatency(ctx, c, before.at.Add(t.Interval))
		if err != nil {
			return err
		}
		now, err := takeSample(c)
		if err != nil {
			return err
		}
		now.latency = measured
		if !show(newFrame(c.Addr, before, now)) {
			return nil
		}
		before = now
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func printFrame(out Output, f view) error {
	if out.JSON {
		return out.Value(f)
	}
	var text strings.Builder
	width, height := plainWidth, plainHeight
	if nodes, ok := f.(*clusterFrame); ok { // Nothing of this one need be cut off.
		width, height = 2*plainWidth, plainHeight+len(nodes.Nodes)
	}
	for _, l := range f.lines(width, height) {
		text.WriteString(strings.TrimRight(l.text, " ") + "\n")
	}
	_, err := fmt.Fprintln(out, text.String())
	return err
}
