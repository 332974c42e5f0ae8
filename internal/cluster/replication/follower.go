package replication

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/textconn"
)

const (
	ackInterval = 50 * time.Millisecond
	// A replica that cannot keep up must not make its master copy without a pause.
	minRedialDelay, maxRedialDelay = 20 * time.Millisecond, 5 * time.Second
)

// follower is a replica's end of the link to one master. It has the mirror from
// start until stop returns.
type follower struct {
	mirror       *mirror
	dialer       *dialer
	master       seat
	term, member uint64
	// patience is how long the master may be silent.
	patience time.Duration
	// notify says that the link or the copy has changed. It must not wait.
	notify func()

	// failed says that the latest link, or attempt at one, has ended.
	failed atomic.Bool
	cancel context.CancelFunc
	done   sync.WaitGroup
}

func (f *follower) start() {
	ctx, cancel := context.WithCancel(context.Background())
	f.cancel = cancel
	f.done.Go(func() { f.run(ctx) })
}

func (f *follower) stop() {
	f.cancel()
	f.done.Wait()
}

func (f *follower) run(ctx context.Context) {
	var reported string
	for delay := minRedialDelay; ; delay = min(2*delay, maxRedialDelay) {
		began := time.Now()
		err := f.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		f.failed.Store(true)
		f.notify()
		if held, _ := f.mirror.holding(); held.Copy != 0 && time.Since(began) > maxRedialDelay {
			delay, reported = minRedialDelay, ""
		}
		// The first failure is usual: the master may hear of a change a moment later.
		if delay > minRedialDelay && err.Error() != reported {
			reported = err.Error()
			f.mirror.log.Warn().Err(err).Str("master", f.master.Addr).Msg("cannot follow the master; trying on")
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

// follow runs one link, and returns why it has ended.
func (f *follower) follow(ctx context.Context) error {
	conn, err := f.dialer.dial(ctx, f.master, f.patience)
	if err != nil {
		return err
	}
	var acking sync.WaitGroup
	defer acking.Wait()
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	resumed, err := f.greet(conn)
	if err != nil {
		return err
	}
	f.mirror.begin(f.term, resumed)
	defer f.mirror.end()
	f.failed.Store(false)
	f.notify()
	f.mirror.log.Info().Str("master", f.master.Addr).Bool("full_copy", !resumed).Msg("following the master")

	urgent := make(chan struct{}, 1)
	acking.Go(func() { f.acknowledge(ctx, conn, urgent) })
	return f.applyAll(conn, urgent)
}

func (f *follower) greet(conn *textconn.Conn) (resumed bool, err error) {
	reply, err := conn.Ask(f.mirror.request(f.term, f.member).line())
	if err == nil && reply != replyCopy && reply != replyResume {
		err = &textconn.ReplyError{Reply: reply}
	}
	if err != nil {
		return false, fmt.Errorf("asking to replicate: %w", err)
	}
	return reply == replyResume, nil
}

func (f *follower) applyAll(in io.Reader, urgent chan<- struct{}) error {
	stream := record.NewReader(in)
	for echo := uint64(0); ; {
		records, err := stream.Next()
		if err == nil {
			err = f.mirror.apply(records)
		}
		if err != nil {
			return err
		}
		if _, latest := f.mirror.holding(); latest.echo != echo {
			echo = latest.echo
			signal(urgent)
		}
	}
}

// acknowledge has a goroutine of its own, so that a replica that is busy is not taken for dead.
func (f *follower) acknowledge(ctx context.Context, conn *textconn.Conn, urgent <-chan struct{}) {
	ticker := time.NewTicker(ackInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-urgent:
		case <-ticker.C:
		}
		_, latest := f.mirror.holding()
		if _, err := conn.Write(latest.ack()); err != nil {
			conn.Close() // This makes the reader fail too.
			return
		}
	}
}

// signal fills a channel of one place, unless it is full.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
