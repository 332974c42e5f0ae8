package replication

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
	"github.com/quiver-cache/quiver/internal/record"
)

// maxChangeBytes is more than the largest item that a server can be set to take.
const maxChangeBytes = 1<<30 + 1<<24

// follower is a replica's end of one link. The group's lock guards it.
type follower struct {
	group  *Group
	link   uint64
	cancel context.CancelFunc

	// mirror is nil until the master has accepted the link, and after its end.
	mirror  *cache.Mirror
	copying bool
	// termStart is the offset from which the log follows the master's clock, and skew
	// how many seconds this server's is ahead of that.
	termStart uint64
	skew      int64
	// partial is the beginning of a change whose end has yet to come.
	partial []byte
	lag     uint64

	// ack is the latest that has not been sent, or empty. Reading says that the reader will
	// send it when it has let go of the lock. Otherwise due wakes another goroutine.
	ack     []byte
	reading bool
	due     chan struct{}
	writing sync.Mutex
}

// follow opens a link. It needs the lock.
func (g *Group) follow(request insync.Message) *follower {
	ctx, cancel := context.WithCancel(g.life)
	f := &follower{group: g, link: request.Link, cancel: cancel, due: make(chan struct{}, 1)}
	g.tasks.Go(func() {
		err := f.run(ctx, &request)
		g.mu.Lock()
		defer g.mu.Unlock()
		if ctx.Err() == nil {
			g.logLinkFailure(request.To.Addr, err)
			g.step(&insync.Message{Kind: insync.Closed, From: g.self, Link: f.link})
		}
		f.stop()
	})
	return f
}

// logLinkFailure logs each cause once, until a link has worked again.
func (g *Group) logLinkFailure(master string, err error) {
	cause := err
	for errors.Unwrap(cause) != nil { // The outer errors name ports, which differ each time.
		cause = errors.Unwrap(cause)
	}
	if !g.linkFailures[cause.Error()] && len(g.linkFailures) < 16 && !g.leaving {
		g.linkFailures[cause.Error()] = true
		g.log.Warn().Err(err).Str("master", master).Msg("cannot follow the master; trying on")
	}
}

// stop needs the lock. Nothing more is applied afterwards.
func (f *follower) stop() {
	f.cancel()
	if f.mirror != nil {
		f.mirror.Close()
		f.mirror = nil
	}
}

// acknowledge takes an Ack from the machine, in the place of any earlier one. It needs the lock.
func (f *follower) acknowledge(ack *insync.Message) {
	f.ack = appendAck(f.ack[:0], ack)
	if !f.reading {
		signal(f.due)
	}
}

// run returns why the link has ended.
func (f *follower) run(ctx context.Context, request *insync.Message) error {
	g := f.group
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := g.dial(ctx, request.To)
	if err != nil {
		return err
	}
	in, out, release := openDirect(ctx, conn)
	var acking sync.WaitGroup
	defer func() {
		cancel()
		acking.Wait()
		release()
	}()
	if _, err := out.Write(appendMessage(nil, request, g.hub.Clock())); err != nil {
		return err
	}
	acking.Go(func() { f.sendLateAcks(ctx, out) })

	var ack []byte
	for frames := (&frameReader{source: in}); ; {
		kind, body, err := frames.next()
		if err != nil {
			return err
		}
		if kind == frameLog || kind == frameCopy {
			g.cache.AwaitFlash()
		}
		f.writing.Lock()
		g.mu.Lock()
		f.reading = true
		if err = ctx.Err(); err == nil {
			err = f.take(kind, body)
		}
		ack, f.ack, f.reading = append(ack[:0], f.ack...), f.ack[:0], false
		g.mu.Unlock()
		if err == nil && len(ack) > 0 {
			_, err = out.Write(ack)
		}
		f.writing.Unlock()
		if err != nil {
			return err
		}
	}
}

// sendLateAcks sends those that answer no frame.
func (f *follower) sendLateAcks(ctx context.Context, conn io.Writer) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.due:
		}
		f.writing.Lock()
		f.group.mu.Lock()
		ack := f.ack
		f.ack = nil
		f.group.mu.Unlock()
		_, _ = conn.Write(ack) // The reader will meet the same error.
		f.writing.Unlock()
	}
}

// take applies a frame, and tells the machine. It needs the lock, as do the methods below.
func (f *follower) take(kind frameKind, body []byte) (err error) {
	g, event := f.group, insync.Message{Kind: insync.Append, Link: f.link}
	switch {
	case kind == frameMessage:
		return f.takeMessage(body)
	case f.mirror == nil:
		err = errBadFrame
	case kind == frameLog:
		err = f.takeLog(body)
	case kind == frameCopy && f.copying:
		f.mirror.Skew = f.skew
		err = f.mirror.Apply(body)
	case kind == frameCopied && f.copying && len(body) == 8 && len(f.partial) == 0:
		f.copying, event.Kind, g.skew = false, insync.Copied, f.skew
		f.mirror.SetCopying(false)
		g.cache.Log().Restart(le.Uint64(body))
	default:
		err = errBadFrame
	}
	if err == nil {
		g.step(&event)
	}
	return err
}

func (f *follower) takeLog(bytes []byte) error {
	g, log := f.group, f.group.cache.Log()
	if len(f.partial) > 0 {
		f.partial = append(f.partial, bytes...)
		bytes = f.partial
	}
	whole := bytes[:record.WholeChanges(bytes)]
	if f.copying || log.Head() >= f.termStart {
		g.skew = f.skew
	}
	f.mirror.Skew = g.skew
	if err := f.mirror.Apply(whole); err != nil {
		g.step(&insync.Message{Kind: insync.Damaged, Link: f.link})
		return err
	}
	if !f.copying {
		log.Append(whole)
	}
	switch rest := bytes[len(whole):]; {
	case len(rest) > maxChangeBytes:
		return errBadFrame
	case len(rest) == 0 && cap(f.partial) > maxBodyBytes:
		f.partial = nil
	case len(whole) > 0 || len(f.partial) == 0:
		f.partial = append(f.partial[:0], rest...)
	}
	return nil
}

func (f *follower) takeMessage(body []byte) error {
	g := f.group
	expected := []insync.Kind{insync.Heartbeat}
	if f.mirror == nil {
		expected = []insync.Kind{insync.Resume, insync.Copy, insync.Reject}
	}
	msg, err := parseMessage(frameMessage, body, expected...)
	if err != nil {
		return err
	}
	msg.Link = f.link
	f.measureSkew(msg)
	switch head := g.cache.Log().Head(); {
	case msg.Kind == insync.Resume || msg.Kind == insync.Copy:
		f.mirror, f.copying, f.termStart = g.cache.NewMirror(), msg.Kind == insync.Copy, msg.Position.Offset
		f.mirror.SetCopying(f.copying)
		if f.copying {
			g.copies.Add(1)
		}
		clear(g.linkFailures)
		g.log.Info().Str("master", msg.From.Addr).Bool("full_copy", f.copying).Msg("following the master")
	case msg.Kind == insync.Heartbeat && !f.copying:
		f.lag = msg.Position.Offset - min(head, msg.Position.Offset)
	}
	g.step(&msg.Message)
	return nil
}

// measureSkew follows the difference between the two clocks in whole seconds. It passes over
// a heartbeat that was long on its way, and does not waver where the difference is near a half.
func (f *follower) measureSkew(msg *envelope) {
	const tolerance, timely = 750 * time.Millisecond, 250 * time.Millisecond
	ahead := f.group.hub.Clock().Sub(time.UnixMilli(msg.UnixMilli))
	change := ahead - time.Duration(f.skew)*time.Second
	if msg.Kind != insync.Heartbeat || change.Abs() > tolerance && cache.LeaseClock()-msg.Echo < timely {
		f.skew = int64(ahead.Round(time.Second) / time.Second)
	}
}
