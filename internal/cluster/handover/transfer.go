package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/record"
)

const (
	// A copy has nearly caught up after a round of at most shortRoundBytes, which takes about a
	// millisecond to apply. If writes keep every round longer, maxRounds have made them as short as they get.
	shortRoundBytes, maxRounds = 128 << 10, 64
	// roundPause comes after a short round, so that waiting for Finish does not take a core.
	roundPause = time.Millisecond
)

var errClosed = errors.New("the transfer has been closed")

// Transfer is a copy that is under way. Its own goroutine does all the sending.
type Transfer struct {
	mover *Mover
	// route returns nil for a key that stays.
	route func(key []byte) *link
	links []*link
	done  fraction

	// ctx ends with the first failure, or with the transfer.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	helpers sync.WaitGroup

	// The goroutine closes caughtUp, and ended once it has set err. Finish closes frozen.
	caughtUp, frozen, ended chan struct{}
	freeze                  sync.Once
	err                     error

	// These belong to the goroutine. Current gets the rest of the item that is under way,
	// and scannedBytes counts what the scan has sent since it last paused.
	current      *link
	scannedBytes int64
}

// Copy sends the keys that a plan moves. It returns when it has nearly caught up with their
// changes, and keeps catching up until Finish. The end of ctx matters only until it returns.
// A [ReceiverError] names a receiver that has failed. The caller must Close the transfer.
func (m *Mover) Copy(ctx context.Context, plan Plan) (*Transfer, error) {
	t := &Transfer{mover: m, caughtUp: make(chan struct{}), frozen: make(chan struct{}), ended: make(chan struct{})}
	links := map[string]*link{"": nil}
	var routes ring.Table[*link]
	for _, arc := range plan.Moves {
		if _, known := links[arc.Value]; !known {
			if _, reachable := plan.To[arc.Value]; !reachable {
				return nil, &ReceiverError{Name: arc.Value, Err: errors.New("it has no address")}
			}
			links[arc.Value] = &link{transfer: t, name: arc.Value, answers: make(chan string, 1)}
			t.links = append(t.links, links[arc.Value])
		}
		routes = routes.Append(arc.End, links[arc.Value])
	}
	t.route = byKey(routes, m.shardKey)
	var endTask func()
	var err error
	if t.ctx, t.cancel, endTask, err = m.beginTask(context.Background()); err != nil {
		return nil, err
	}
	hide := m.show(m.sending, &t.done)
	go func() {
		defer endTask()
		defer close(t.ended)
		defer hide()
		t.err = t.run(&plan)
		t.hangUp()
	}()
	select {
	case <-t.caughtUp:
		return t, nil
	case <-t.ended:
		return nil, t.err
	case <-ctx.Done():
		t.Close()
		return nil, ctx.Err()
	}
}

// Finish is for when no client can change the moving keys any more. It returns nil once
// the receivers have applied everything, and those in groups have replicated it.
func (t *Transfer) Finish(ctx context.Context) error {
	t.freeze.Do(func() { close(t.frozen) })
	select {
	case <-t.ended:
		return t.err
	case <-ctx.Done():
		t.Close()
		return ctx.Err()
	}
}

// Close ends the transfer, and returns once it no longer uses the cache. It may be called again.
func (t *Transfer) Close() {
	t.cancel(errClosed)
	<-t.ended
}

func (t *Transfer) hangUp() {
	t.cancel(errClosed)
	for _, l := range t.links {
		if l.conn != nil {
			l.conn.Close()
		}
	}
	t.helpers.Wait()
}

func (t *Transfer) run(plan *Plan) error {
	var opening sync.WaitGroup
	for _, l := range t.links {
		opening.Go(func() {
			if err := l.open(plan.To[l.name], plan); err != nil {
				l.fail(err)
			}
		})
	}
	opening.Wait()
	if _, err := t.awaitAnswers(); err != nil {
		return err
	}
	out, err := t.mover.cache.NewOutflow(func(key []byte) bool { return t.route(key) != nil })
	if err != nil {
		return err
	}
	defer out.Close()
	err = t.send(out)
	if errors.Is(err, cache.ErrOverrun) && len(t.links) > 0 {
		slowest := slices.MaxFunc(t.links, func(a, b *link) int { return cmp.Compare(a.waited, b.waited) })
		return &ReceiverError{Name: slowest.name, Err: err}
	}
	return err
}

func (t *Transfer) send(out *cache.Outflow) error {
	if err := t.scan(out); err != nil {
		return err
	}
	if err := t.catchUp(out); err != nil {
		return err
	}
	if err := out.Finish(t.emit); err != nil {
		return err
	}
	_, err := t.ask(end)
	return err
}

func (t *Transfer) scan(out *cache.Outflow) error {
	for since := time.Now(); !out.Scanned(); runtime.Gosched() { // Otherwise it is preempted, perhaps with a lock.
		if err := out.Step(t.emit); err != nil {
			return err
		}
		t.done.Store(uint64(out.Progress() * whole))
		// The rate holds over each hundredth of a second, so a stall earns no burst.
		if rate := t.mover.bytesPerSecond; t.scannedBytes >= rate/100 {
			t.pause(time.Duration(t.scannedBytes)*time.Second/time.Duration(rate)-time.Since(since), nil)
			since, t.scannedBytes = time.Now(), 0
		}
	}
	return nil
}

// pause ends early if wake is closed, or with the transfer.
func (t *Transfer) pause(d time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-wake:
	case <-t.ctx.Done():
	}
}

// catchUp sends rounds of changes until Finish is called.
func (t *Transfer) catchUp(out *cache.Outflow) error {
	for rounds, announced := 1, false; ; rounds++ {
		bytes, err := out.CatchUp(t.emit)
		if err != nil {
			return err
		}
		sweeping, err := t.ask(round)
		if err != nil {
			return err
		}
		// The first round also waits for the scan's last records, and changes gather meanwhile.
		short := rounds > 1 && bytes <= shortRoundBytes
		if !announced && !sweeping && (short || rounds >= maxRounds) {
			announced = true
			close(t.caughtUp)
		}
		if short && !sweeping {
			t.pause(roundPause, t.frozen)
		}
		select {
		case <-t.frozen:
			return nil
		default:
		}
	}
}

// emit is a [cache.Emit] that gives each record to the receivers that it concerns.
func (t *Transfer) emit(records []byte, scanned bool) error {
	var keys uint64
	for len(records) > 0 {
		next := records[:record.Size(records)]
		records = records[len(next):]
		subject, key := record.SubjectOf(next)
		switch subject {
		case record.AboutItem, record.AboutKey:
			t.current = t.route(key)
		case record.AboutSameItem:
		case record.AboutNothing:
			return fmt.Errorf("the cache gave a record of kind %d", next[0])
		default:
			for _, l := range t.links {
				l.add(next)
			}
			continue
		}
		if t.current == nil {
			continue
		}
		t.current.add(next)
		if scanned {
			t.scannedBytes += int64(len(next))
		}
		if scanned && subject == record.AboutItem {
			t.current.keys.Add(1)
			keys++
		}
	}
	t.mover.keysSent.Add(keys)
	return context.Cause(t.ctx)
}

// ask sends every receiver what is queued and then a message, and waits for their answers.
func (t *Transfer) ask(kind messageKind) (sweeping bool, err error) {
	for _, l := range t.links {
		l.flush()
		l.tell(kind)
	}
	return t.awaitAnswers()
}

func (t *Transfer) awaitAnswers() (sweeping bool, err error) {
	for _, l := range t.links {
		began := time.Now()
		select {
		case answer := <-l.answers:
			sweeping = sweeping || answer == replySweeping
		case <-t.ctx.Done():
			return false, context.Cause(t.ctx)
		}
		l.waited += time.Since(began)
	}
	return sweeping, context.Cause(t.ctx)
}
