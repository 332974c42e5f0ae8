package statemachine

import (
	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/internal/security/secure"
	"github.com/quiver-cache/quiver/reactor"
)

// socket is a connection's transport: a plain socket, one with TLS, or one UDP
// request. Its calls have the contract of [reactor.Socket].
type socket interface {
	Read(first, second []byte) (int, error)
	Write(pieces [][]byte) (int, error)
	// Want asks for the connection's next turn when one of the events holds.
	Want(reactor.Events) error
	Undelivered() bool
	CloseWrite() error
	Close() error
}

// acceptedSocket is a socket from the listener.
type acceptedSocket struct {
	reactor.Socket
	loop  *reactor.Loop
	watch reactor.Watch
	conn  *conn
	job   dispatch.Job
	// released says that the connection no longer counts towards the limit.
	released bool
}

func (s *acceptedSocket) Want(events reactor.Events) error { return s.loop.Want(s.watch, events) }

func (s *acceptedSocket) Close() error {
	s.leave()
	return s.Socket.Close()
}

// leave frees the connection's place before the peer can see the close, and ask for it again.
func (s *acceptedSocket) leave() {
	s.conn.worker.recorder.Connections.Add(-1)
	s.conn.session.Closed()
	s.loop.Remove(s.watch)
	s.releasePlace()
}

func (s *acceptedSocket) releasePlace() {
	if !s.released {
		s.released = true
		s.job.Release()
	}
}

// greetingSeconds is how long a connection beyond the limit has to show that it is another node's.
const greetingSeconds = 1

// beyondLimit reports whether the connection may stay only if it is another node's.
func (c *conn) beyondLimit() bool { return c.accepted.job.Refusal != "" && !c.accepted.released }

// refuse tells a client that it is beyond the limit. It does not linger, since that would keep nodes out.
func (c *conn) refuse() state {
	_, _ = c.sock.Write([][]byte{[]byte(c.accepted.job.Refusal)})
	_ = c.sock.CloseWrite()
	return c.abort(nil)
}

// adopt takes a socket from the listener.
func (w *Worker) adopt(job dispatch.Job) {
	if settings := w.config.TLS(job.Endpoint.Tag); settings != nil {
		w.startHandshake(job, settings)
	} else {
		w.serve(job, nil)
	}
}

// serve starts a connection, through encrypted unless that is nil.
func (w *Worker) serve(job dispatch.Job, encrypted *secure.Socket) {
	c := w.takeConn()
	watch, err := w.loop.Add(job.Socket, reactor.Readable, c)
	if err != nil {
		w.hub.Log.Error().Err(err).Msg("cannot serve a new connection")
		job.Drop()
		return
	}
	c.accepted = acceptedSocket{Socket: job.Socket, loop: w.loop, watch: watch, conn: c, job: job}
	var sock socket = &c.accepted
	if encrypted != nil {
		sock = &tlsSocket{encrypted, &c.accepted}
	}
	c.session.Begin(int(job.Socket), job.Peer, job.Endpoint.Addr())
	w.enlist(c, sock, job.Endpoint.Tag)
	w.recorder.Connections.Add(1)
	c.session.Opened()
	c.drive()
}
