package statemachine

import (
	"context"
	"crypto/tls"
	"errors"

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/security/secure"
	"github.com/quiver-cache/quiver/reactor"
)

// handshakeSeconds is how long a client has to finish its handshake.
const handshakeSeconds = 10

var errHandshakeTimeout = errors.New("timed out")

// tlsSocket is a socket whose handshake is over.
type tlsSocket struct {
	*secure.Socket
	raw *acceptedSocket
}

// Want makes up for epoll, which knows nothing of what crypto/tls has already read.
func (s *tlsSocket) Want(events reactor.Events) error {
	if events&reactor.Readable != 0 && s.Buffered() {
		s.raw.conn.worker.yield(s.raw.conn)
	}
	return s.raw.Want(events)
}

func (s *tlsSocket) Undelivered() bool { return s.raw.Undelivered() }

func (s *tlsSocket) Close() error {
	s.raw.leave()
	s.Release()
	return s.raw.Socket.Close()
}

// handshake runs on a goroutine of its own, and has the worker watch its socket.
// It holds the worker's one permit while it computes, but not while it waits, so
// handshakes neither crowd out the workers nor wait for a client that stalls.
type handshake struct {
	worker *Worker
	job    dispatch.Job
	socket *secure.Socket

	ready  chan struct{}
	ctx    context.Context
	cancel context.CancelCauseFunc

	// These are the worker's.
	deadline engine.Time
	watch    reactor.Watch
	watching bool

	// This is the goroutine's.
	permitted bool
}

func (w *Worker) startHandshake(job dispatch.Job, settings *tls.Config) {
	h := &handshake{
		worker: w, job: job, ready: make(chan struct{}, 1), deadline: w.handle.Now + handshakeSeconds,
		socket: secure.Server(job.Socket, settings, w.buffers),
	}
	h.ctx, h.cancel = context.WithCancelCause(context.Background())
	w.handshakes[h] = struct{}{}
	w.handshaking.Go(h.run)
}

func (h *handshake) run() {
	err := h.await(reactor.Readable)
	if err == nil {
		err = h.socket.Handshake(h.await)
	}
	h.returnPermit()
	h.worker.Post(func() { h.finish(err) }) // A worker that has stopped closes the socket itself.
}

// await returns with the permit once the socket is ready, or with an error.
func (h *handshake) await(events reactor.Events) error {
	h.returnPermit()
	h.worker.Post(func() { h.startWatching(events) })
	select {
	case <-h.ready:
		select {
		case h.worker.permit <- struct{}{}:
			h.permitted = true
		case <-h.ctx.Done():
		}
	case <-h.ctx.Done():
	}
	return context.Cause(h.ctx)
}

func (h *handshake) returnPermit() {
	if h.permitted {
		h.permitted = false
		<-h.worker.permit
	}
}

func (h *handshake) startWatching(events reactor.Events) {
	h.stopWatching() // After a cancellation crypto/tls may wait once more, to send an alert.
	var err error
	if h.watch, err = h.worker.loop.Add(h.job.Socket, events, h); err != nil {
		h.cancel(err)
	}
	h.watching = err == nil
}

// stopWatching removes the watch: one without interest would still report a
// broken socket, over and over, while the goroutine is busy.
func (h *handshake) stopWatching() {
	if h.watching {
		h.watching = false
		h.worker.loop.Remove(h.watch)
	}
}

// Ready implements [reactor.Handler].
func (h *handshake) Ready(reactor.Events) {
	h.stopWatching()
	select {
	case h.ready <- struct{}{}:
	default: // A cancelled handshake has left the last signal untaken.
	}
}

func (h *handshake) finish(err error) {
	w := h.worker
	h.stopWatching()
	h.cancel(nil)
	delete(w.handshakes, h)
	switch {
	case err == nil && (h.job.Refusal == "" || w.hasPeers):
		w.serve(h.job, h.socket)
		return
	case err == nil:
		_, _ = h.socket.Write([][]byte{[]byte(h.job.Refusal)})
		h.socket.Release()
	case h.socket.Heard(): // A probe that only connects is no failure.
		w.counters.Inc(stats.TLSHandshakeErrors)
		if w.hub.Verbose(1) {
			w.hub.Log.Info().Stringer("peer", h.job.Peer).Err(err).Msg("TLS handshake failed")
		}
	}
	h.job.Drop()
}

func (w *Worker) expireHandshakes(now engine.Time) {
	for h := range w.handshakes {
		if now > h.deadline {
			h.cancel(errHandshakeTimeout)
		}
	}
}

// abandonHandshakes is for a worker whose queue is closed. No socket is closed
// while a goroutine may still use it.
func (w *Worker) abandonHandshakes() {
	for h := range w.handshakes {
		h.cancel(nil)
	}
	w.handshaking.Wait()
	for h := range w.handshakes {
		h.job.Drop()
	}
	clear(w.handshakes)
}
