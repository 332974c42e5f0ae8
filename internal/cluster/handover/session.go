package handover

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/record"
)

const (
	// maxConnections bounds the sources that are served at once. A node that joins hears from every member.
	maxConnections = 1024
	// admitTimeout is how long a source waits for the receiver to read the layout.
	admitTimeout = 10 * time.Second
	// maxSweeps is for how many sweeps a source is told to wait. If flushes never stop, Finish waits for the last.
	maxSweeps = 2
)

var (
	errSilent    = errors.New("the source has gone silent")
	errOutOfTurn = errors.New("the source sent a message out of turn")
)

// session is the receiver's end of a link.
type session struct {
	mover  *Mover
	conn   io.ReadWriteCloser
	frames *record.Reader
	// watchdog closes conn. It runs only while the session waits for the source.
	watchdog *time.Timer
	writing  sync.Mutex

	keys uint64
	done fraction
}

// accept runs on a worker, which must not even close the connection.
func (m *Mover) accept(conn io.ReadWriteCloser) {
	go func() {
		defer conn.Close()
		ctx, cancel, endTask, err := m.beginTask(context.Background())
		if err != nil {
			return
		}
		defer endTask()
		defer m.countConnection(-1)
		if m.countConnection(1) <= maxConnections {
			m.serve(ctx, cancel, conn)
		}
	}()
}

func (m *Mover) countConnection(change int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.connections += change
	return m.connections
}

func (m *Mover) serve(ctx context.Context, cancel context.CancelCauseFunc, conn io.ReadWriteCloser) {
	s := &session{mover: m, conn: conn, frames: record.NewReader(bufio.NewReader(conn))}
	s.watchdog = time.AfterFunc(m.timeout, func() { cancel(errSilent) })
	defer s.watchdog.Stop()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var beating sync.WaitGroup
	beating.Go(func() {
		m.beat(ctx, func() {
			if s.write(replyAlive) != nil {
				cancel(errSilent)
			}
		})
	})
	defer beating.Wait()
	defer cancel(nil)

	answer := replyOK
	if err := s.run(ctx, cancel); err != nil {
		m.hub.Log.Debug().Err(err).AnErr("cause", context.Cause(ctx)).Msg("a hand-over to this node has ended early")
		answer = replyFailed + strings.Join(strings.Fields(err.Error()), " ")
	}
	// The source closes first, so that it reads this answer and no reset overtakes it.
	s.watchdog.Reset(m.timeout)
	if s.write(answer) == nil {
		_, _ = io.Copy(io.Discard, conn)
	}
}

func (s *session) write(line string) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, err := io.WriteString(s.conn, line+"\r\n")
	return err
}

// next sends an answer, unless that is empty, and returns the next frame.
func (s *session) next(answer string) ([]byte, error) {
	s.watchdog.Reset(s.mover.timeout)
	defer s.watchdog.Stop()
	if answer != "" {
		if err := s.write(answer); err != nil {
			return nil, err
		}
	}
	return s.frames.Next()
}

// run returns nil once the keys may be served. Nothing reaches the cache afterwards.
func (s *session) run(ctx context.Context, cancel context.CancelCauseFunc) error {
	m := s.mover
	frame, err := s.next("")
	if err != nil {
		return err
	}
	first, ok := parseMessage(frame)
	if !ok || first.kind != hello {
		return errOutOfTurn
	}
	skew := int64(m.hub.Clock().Sub(first.date).Round(time.Second) / time.Second)

	late := time.AfterFunc(admitTimeout, func() { cancel(context.DeadlineExceeded) })
	arcs, attempt, done, err := m.admit(ctx, first.from, first.attempt)
	late.Stop()
	if err != nil {
		return err
	}
	defer done()
	defer m.show(m.receiving, &s.done)()
	defer context.AfterFunc(attempt, func() { cancel(context.Cause(attempt)) })()

	in, err := m.cache.NewInflow(ctx, byKey(arcs, m.shardKey), skew)
	if err != nil {
		return err
	}
	defer in.Close()
	if err := s.receive(ctx, in); err != nil {
		return err
	}
	return context.Cause(attempt)
}

func (s *session) receive(ctx context.Context, in *cache.Inflow) error {
	lastSweep := 0
	for answer := replyOK; ; {
		frame, err := s.next(answer)
		if err != nil {
			return err
		}
		answer = ""
		msg, isMessage := parseMessage(frame)
		if isMessage {
			frame = nil
		}
		if err := in.Apply(ctx, frame); err != nil {
			return err
		}
		if !isMessage {
			continue
		}
		s.note(&msg)
		switch msg.kind {
		case hello:
			return errOutOfTurn
		case end:
			return in.Finish(ctx)
		case round:
			sweeping, sweeps := in.Sweeps()
			if lastSweep == 0 {
				in.EndScan()
				lastSweep = sweeps + maxSweeps
			}
			answer = replyOK
			if sweeping && sweeps < lastSweep {
				answer = replySweeping
			}
		}
	}
}

func (s *session) note(msg *message) {
	if msg.keys > s.keys {
		s.mover.keysReceived.Add(msg.keys - s.keys)
		s.keys = msg.keys
	}
	s.done.Store(max(s.done.Load(), msg.done))
}
