package replication

import (
	"errors"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/record"
)

var (
	errClosed = errors.New("the connection ended")
	errBadAck = errors.New("it acknowledged what was never sent")
)

// sender is the master's end of a link, and runs on the worker of its connection.
//
// It works in rounds. A round sends the backlog up to a target, then the records
// that belong at that very place: a step of the first copy, or the delayed flushes.
type sender struct {
	session *protocol.Session
	source  *source
	replica *replica
	feed    *feed
	// exporter is closed, and so done, if no copy is wanted.
	exporter *record.Exporter
	// due asks for a round. Any goroutine may set it.
	due atomic.Bool

	inRound bool
	target  uint64
	placed  []byte
	// echo is for the marks after this round, and echoed is that of the earlier ones.
	echo, echoed uint64
	// flushes is one more than the revision of the schedule that was last sent.
	flushes uint64
	// headAtAck is the backlog's head when the previous ack came.
	headAtAck uint64

	// records may end with an incomplete record.
	records        []byte
	encoder        record.Encoder
	frames, unsent []byte
}

func newSender(session *protocol.Session, source *source, r *replica, resumed bool) *sender {
	s := &sender{session: session, source: source, replica: r, feed: source.feed, exporter: session.Cache.NewExporter()}
	s.due.Store(true)
	s.unsent = []byte(replyCopy + "\r\n")
	if resumed {
		s.unsent = []byte(replyResume + "\r\n")
		s.exporter.Close()
	}
	return s
}

func (s *sender) wake() {
	s.due.Store(true)
	s.session.Waker.Wake()
}

// place notes where the copy of a collection stands among its changes. Owns is true
// only on the sender's own worker, so target needs no lock.
func (s *sender) place(change *engine.Change) {
	if s.exporter.Owns(change) {
		s.target = s.feed.head.Load()
	}
}

// Step implements [protocol.Stream].
func (s *sender) Step() protocol.Step {
	err, progress := s.readAcks(), true
	if err == nil && len(s.unsent) == 0 {
		progress, err = s.produce()
		s.session.Hold(s.exporter.Held())
	}
	switch {
	case err != nil:
		s.source.release(s.replica, err)
		return protocol.Close
	case !progress:
		return protocol.Park
	}
	s.unsent = s.session.Out.Piece(s.unsent)
	return protocol.Next
}

// Close implements [protocol.Stream].
func (s *sender) Close() {
	s.source.release(s.replica, errClosed)
	s.exporter.Close()
	s.session.Hold(0, 0)
}

func (s *sender) readAcks() error {
	r, in := s.replica, &s.session.In
	switch {
	case r.reader.lost():
		return errBehind
	case s.session.InputEnded:
		return errClosed
	case in.Len() < ackBytes:
		return nil
	}
	whole := in.Len() - in.Len()%ackBytes
	position, echo := parseAck(in.Bytes()[whole-ackBytes:])
	in.Consume(whole)
	if position > r.reader.position.Load() || echo > s.echoed {
		return errBadAck
	}
	r.heard.Store(true)
	if position > r.acked.Load() {
		r.acked.Store(position)
	}
	// A replica has caught up once it is less than one ack behind.
	caughtUp := echo > 0 && position >= s.headAtAck && !r.inSync.Swap(true)
	if r.confirmed.Swap(echo) != echo || caughtUp {
		s.source.notify()
	}
	s.headAtAck = s.feed.head.Load()
	s.due.Store(true) // The mark that answers shows the replica that the link is alive.
	return nil
}

// produce fills unsent with the next frames, or reports that it must wait for a wake.
func (s *sender) produce() (progress bool, err error) {
	// A round may have to wait for a writer, and keeps its placed records meanwhile.
	s.inRound = s.inRound || s.beginRound()
	if !s.inRound {
		return false, nil
	}
	reader := s.replica.reader
	if before := reader.position.Load(); before < s.target {
		if s.records, err = reader.read(s.records, s.target); err != nil || reader.position.Load() == before {
			return false, err
		}
	}
	position := reader.position.Load()
	var whole int
	s.inRound = position < s.target
	if s.inRound {
		whole = record.Whole(s.records)
	} else {
		s.records, s.echoed = append(s.records, s.placed...), s.echo
		whole = len(s.records)
	}
	// The mark goes after the whole records, and the part of one waits behind it.
	part := len(s.records) - whole
	s.frames = append(s.frames[:0], s.records[whole:]...)
	s.records = mark{position - uint64(part), s.feed.head.Load(), s.echoed}.appendTo(s.records[:whole])
	s.frames = s.encoder.Append(s.frames, s.records)
	s.records, s.unsent = append(s.records[:0], s.frames[:part]...), s.frames[part:]
	return true, nil
}

func (s *sender) beginRound() bool {
	if s.exporter.InItem() { // No change may come between the parts of an item.
		s.placed = s.exporter.Step(s.placed[:0])
		return true
	}
	copied := s.exporter.Done()
	if !s.due.Swap(false) && copied && s.echo > 0 {
		return false
	}
	// In this order, an echo vouches for the schedule and for every change that
	// came before it was asked for, and a flush leaves the schedule only once it is sent.
	s.placed = s.placed[:0]
	if copied {
		s.echo = s.replica.asked.Load()
		s.placeFlushes()
	}
	s.target = s.feed.head.Load()
	s.placed = s.exporter.Step(s.placed)
	return true
}

// placeFlushes sends the whole schedule if that has changed. Its first record
// tells the replica to forget the earlier one.
func (s *sender) placeFlushes() {
	revision := s.source.cache.FlushRevision() + 1
	if revision == s.flushes {
		return
	}
	s.flushes = revision
	schedule := s.source.cache.FlushSchedule()
	s.placed = record.AppendControl(s.placed, &record.Control{Kind: record.DelayedFlush})
	for flush := new(record.Control); schedule.Pop(flush); {
		s.placed = record.AppendControl(s.placed, flush)
	}
}
