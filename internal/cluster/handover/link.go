package handover

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// batchBytes is how many bytes of records gather before they are written.
const batchBytes = 192 << 10

// link is the source's end of the connection to one receiver.
type link struct {
	transfer *Transfer
	name     string
	conn     *textconn.Conn
	// answers has room for the one that can be outstanding.
	answers chan string
	// keys counts those that the scan has sent.
	keys atomic.Uint64

	// These belong to the transfer's goroutine. Waited is how long this receiver has held it up.
	batch  []byte
	waited time.Duration

	// mu is held by whoever writes to conn, and guards the rest.
	mu      sync.Mutex
	encoder record.Encoder
	frames  []byte
}

// open connects and says hello. The link's goroutines end with the transfer's context.
func (l *link) open(to Receiver, plan *Plan) (err error) {
	t, m := l.transfer, l.transfer.mover
	if l.conn, err = m.access.Dial(t.ctx, to.Addr, to.Hostname, purpose, m.timeout); err != nil {
		return err
	}
	// A receiver that is alive may be slow to read. If it goes silent, listen ends the write.
	_ = l.conn.Socket().SetWriteDeadline(time.Time{})
	t.helpers.Go(l.listen)
	l.say(&message{kind: hello, from: plan.From, attempt: plan.Attempt, date: m.hub.Clock()})
	t.helpers.Go(func() { m.beat(t.ctx, func() { l.tell(heartbeat) }) })
	return nil
}

// fail ends the transfer. Only its first cause counts.
func (l *link) fail(err error) { l.transfer.cancel(&ReceiverError{Name: l.name, Err: err}) }

func (l *link) listen() {
	for {
		line, err := l.conn.Line()
		reason, failed := strings.CutPrefix(line, replyFailed)
		switch {
		case err != nil:
		case line == replyAlive:
			continue
		case failed:
			err = errors.New(reason)
		case line != replyOK && line != replySweeping || len(l.answers) > 0:
			err = fmt.Errorf("it answered %.100q out of turn", line)
		default:
			l.answers <- line
			continue
		}
		l.fail(err)
		return
	}
}

// write leaves a failure for listen to report, since that may yet read the receiver's reason.
func (l *link) write(records []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frames = l.encoder.Append(l.frames[:0], records)
	if _, err := l.conn.Socket().Write(l.frames); err != nil {
		select {
		case <-l.transfer.ctx.Done():
		case <-time.After(l.transfer.mover.timeout):
			l.fail(err)
		}
	}
}

func (l *link) say(m *message) { l.write(encodeMessage(m)) }

func (l *link) tell(kind messageKind) {
	l.say(&message{kind: kind, keys: l.keys.Load(), done: l.transfer.done.Load()})
}

// add queues one record.
func (l *link) add(record []byte) {
	l.batch = append(l.batch, record...)
	if len(l.batch) >= batchBytes {
		l.flush()
	}
}

func (l *link) flush() {
	if len(l.batch) > 0 {
		began := time.Now()
		l.write(l.batch)
		l.batch, l.waited = l.batch[:0], l.waited+time.Since(began)
	}
}
