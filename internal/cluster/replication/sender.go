package replication

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/internal/cache/changelog"
	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/record"
)

const (
	// batchBytes bounds a frame of the log, and so the work of a worker that sends one.
	batchBytes = 128 << 10
	// maxQueued bounds the messages that wait for a socket. Beyond it heartbeats are left out.
	maxQueued = 16
	// writerPause is the wait for a change that is in the middle of being logged.
	writerPause = 50 * time.Microsecond
)

// linkID names a connection from another member.
type linkID struct {
	member insync.ID
	link   uint64
}

// sender is this member's end of a connection that another has opened.
type sender struct {
	group *Group
	log   *changelog.Log
	conn  io.ReadWriteCloser
	// first is the Probe or the Follow that the connection began with.
	first insync.Message
	// direct is conn as workers use it, or nil.
	direct protocol.DirectPeer
	acks   acks

	ctx      context.Context
	cancel   context.CancelCauseFunc
	messages chan insync.Message
	wake     chan struct{}

	// streaming says that the log may be sent, and sent how far it has been put in frames.
	streaming atomic.Bool
	sent      atomic.Uint64
	// acked is how far the replica has come, and due says that someone waits for more to be sent.
	acked atomic.Uint64
	due   atomic.Bool

	// mu is held by whoever writes to conn, and guards the rest.
	mu sync.Mutex
	// frames have yet to be written.
	frames []byte
	// termStart is where a frame must end, since the records after it follow another clock.
	termStart uint64
}

var errEnded = errors.New("the master has ended the link")

// serve runs a connection from another member to its end.
func (g *Group) serve(conn io.ReadWriteCloser, first *insync.Message) {
	s := &sender{group: g, log: g.cache.Log(), conn: conn, first: *first, messages: make(chan insync.Message, maxQueued), wake: make(chan struct{}, 1)}
	s.ctx, s.cancel = context.WithCancelCause(g.life)
	defer context.AfterFunc(s.ctx, func() { _ = conn.Close() })()
	s.direct, _ = conn.(protocol.DirectPeer)
	if !g.attach(s) {
		s.cancel(nil)
		return
	}
	var writing sync.WaitGroup
	writing.Go(func() { s.cancel(s.run()) })
	s.cancel(s.readAcks())
	writing.Wait()
	g.detach(s)
}

func (s *sender) id() linkID { return linkID{s.first.From.ID, s.first.Link} }

func (g *Group) attach(s *sender) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.senders[s.id()] != nil {
		return false
	}
	g.senders[s.id()] = s
	g.step(&s.first)
	if s.first.Kind == insync.Probe { // It has had its one answer.
		delete(g.senders, s.id())
	}
	return true
}

func (g *Group) detach(s *sender) {
	if s.first.Kind == insync.Probe {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.senders, s.id())
	if shipping := *g.shipping.Load(); slices.Contains(shipping, s) {
		g.shipping.Store(new(slices.DeleteFunc(slices.Clone(shipping), func(other *sender) bool { return other == s })))
		g.log.Info().Str("replica", s.first.From.Addr).Str("reason", context.Cause(s.ctx).Error()).Msg("a replica has detached")
	}
	g.step(&insync.Message{Kind: insync.Closed, From: s.first.From, Link: s.first.Link})
}

// transmit takes a message from the machine. It needs the group's lock.
func (s *sender) transmit(msg *insync.Message) {
	g := s.group
	switch msg.Kind {
	case insync.Closed:
		s.cancel(errEnded)
		return
	case insync.Resume, insync.Copy:
		g.shipping.Store(new(append(slices.Clone(*g.shipping.Load()), s)))
		g.log.Info().Str("replica", s.first.From.Addr).Bool("full_copy", msg.Kind == insync.Copy).Msg("a replica has attached")
	}
	select {
	case s.messages <- *msg:
	default: // A replica that misses a state reads it from ZooKeeper.
	}
}

// ship sends what is new in the log as far as the socket takes it at once, and leaves the rest
// to run. While a batch is on its way the next one gathers, until the ack comes or it is large.
func (s *sender) ship() {
	if !s.streaming.Load() || !s.due.Load() {
		return
	}
	sent := s.sent.Load()
	if s.acked.Load() < sent && s.log.Head()-sent < batchBytes/2 {
		return
	}
	s.due.Store(false)
	if sent == s.log.Head() {
		return
	}
	if s.direct == nil || !s.mu.TryLock() {
		signal(s.wake)
		return
	}
	head := s.log.Head()
	if len(s.frames) == 0 && s.addLog(head) == nil && len(s.frames) > 0 {
		s.frames = s.frames[:copy(s.frames, s.frames[s.direct.TryWrite(s.frames):])]
	}
	unfinished := len(s.frames) > 0 || s.sent.Load() < head
	s.mu.Unlock()
	if unfinished {
		signal(s.wake)
	}
}

// addLog adds a frame with some of the log up to an offset, if any can be read. It needs mu.
func (s *sender) addLog(to uint64) error {
	from := s.sent.Load()
	to = min(to, from+batchBytes)
	if from < s.termStart {
		to = min(to, s.termStart)
	}
	frames, start := beginFrame(s.frames)
	frames, err := s.log.Read(frames, from, to)
	if n := len(frames) - start - frameHeadBytes; n > 0 {
		s.frames = endFrame(frames, start, frameLog)
		s.sent.Store(from + uint64(n))
	}
	return err
}

// flush waits until the frames are written. It needs mu.
func (s *sender) flush() (err error) {
	if len(s.frames) > 0 {
		_, err = s.conn.Write(s.frames)
		s.frames = s.frames[:0]
	}
	return err
}

// run writes all that a worker does not, and returns why the connection must end.
func (s *sender) run() error {
	for {
		var err error
		select {
		case <-s.ctx.Done():
			return nil
		case msg := <-s.messages:
			err = s.locked(func() error { return s.send(&msg) })
		case <-s.wake:
			err = s.locked(func() error { return s.sendLog(s.log.Head()) })
		}
		if err != nil {
			return err
		}
	}
}

func (s *sender) locked(write func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := write(); err != nil {
		return err
	}
	return s.flush()
}

// send needs mu, as do the methods below.
func (s *sender) send(msg *insync.Message) (err error) {
	s.frames = appendMessage(s.frames, msg, s.group.hub.Clock())
	switch msg.Kind {
	case insync.Report, insync.Reject:
		return errors.Join(s.flush(), errEnded)
	case insync.Resume:
		s.termStart = msg.Position.Offset
		s.sent.Store(s.first.Position.Offset)
		s.acked.Store(s.first.Position.Offset)
	case insync.Copy:
		err = s.sendCopy()
	default:
		return nil
	}
	s.streaming.Store(err == nil)
	signal(s.wake)
	return err
}

// addHeartbeats keeps a long run of data from looking like silence.
func (s *sender) addHeartbeats() {
	for len(s.messages) > 0 {
		msg := <-s.messages
		s.frames = appendMessage(s.frames, &msg, s.group.hub.Clock())
	}
}

// sendLog adds the log up to an offset, and writes whenever a batch is full.
func (s *sender) sendLog(to uint64) error {
	for {
		if err := s.flushBatch(); err != nil {
			return err
		}
		from := s.sent.Load()
		if from >= to {
			return nil
		}
		if err := s.addLog(to); err != nil {
			return err
		}
		if s.sent.Load() == from {
			time.Sleep(writerPause)
		}
	}
}

func (s *sender) flushBatch() error {
	s.addHeartbeats()
	if len(s.frames) < batchBytes/2 {
		return s.ctx.Err()
	}
	return s.flush()
}

// sendCopy sends every item, and among them the changes that are made meanwhile, in
// the order that [record.Exporter] asks for.
func (s *sender) sendCopy() error {
	c := s.group.cache
	s.group.copies.Add(1)
	exporter, place := c.NewExporter(), s.log.Head()
	defer exporter.Close()
	defer s.log.WatchExports(exporter, &place)()
	s.sent.Store(place)

	var records []byte
	if fence := c.Fence(); fence != nil {
		s.frames = appendFrame(s.frames, frameCopy, record.AppendControl(nil, fence))
	}
	var flush record.Control
	for schedule := c.FlushSchedule(); schedule.Pop(&flush); {
		s.frames = appendFrame(s.frames, frameCopy, record.AppendControl(records[:0], &flush))
	}
	for err := s.flush(); !exporter.Done(); {
		if !exporter.InItem() {
			place = s.log.Head()
		}
		records = exporter.Step(records[:0])
		if err = errors.Join(err, s.sendLog(place)); err != nil {
			return err
		}
		if len(records) > 0 {
			s.frames = appendFrame(s.frames, frameCopy, records)
		}
	}
	// The last step may have seen later changes, which the copy is not complete without.
	if err := s.sendLog(s.log.Head()); err != nil {
		return err
	}
	s.frames = appendFrame(s.frames, frameCopied, le.AppendUint64(nil, s.sent.Load()))
	return nil
}
