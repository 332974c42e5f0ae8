// Package protocol is what the state machine and the codecs share: a connection's
// [Session], the steps by which a [Codec] steers it, the [Stream] that runs a long
// command, and the table of dialects.
//
// A codec turns bytes into a call of the cache and a status into bytes. It never
// touches a socket, and never waits.
package protocol

import (
	"bytes"
	"cmp"
	"io"
	"net"
	"net/netip"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/wire"
)

// Session is one connection as a codec sees it. It belongs to its worker, and
// serves one connection after another.
type Session struct {
	In  wire.Input
	Out wire.Reply
	// Cache runs the connection's operations, and has its role and its turn.
	Cache cache.Client

	// Stream, unless nil, is the command in progress. See [Stream].
	Stream Stream
	// Line is the reply of a Line step, with its CRLF.
	Line string
	// Buffered is how many bytes a Receive step wants in the input, after those of the upload.
	Buffered int
	// Skip is how many bytes to swallow before the next command.
	Skip int64
	// TakeOver gets the connection of a Detach step, which may be a [DirectPeer]. It must not wait.
	TakeOver func(io.ReadWriteCloser)
	// Request is the command in progress as it came, up to its data.
	Request     []byte
	keptRequest []byte
	// Outbox is nil unless commands are to be forwarded. It comes from Outboxes, which are the worker's.
	Outbox   *Outbox
	Outboxes *Outboxes
	// Captured has the outcomes of the calls that the command in progress has captured, in order.
	Captured []Captured
	// Call has the flags of the command in progress, if another node has sent it.
	Call CallFlags
	// LocalFlushes keeps the session's flushes from the rest of the cluster.
	LocalFlushes bool

	// InputEnded says that the peer will send nothing more.
	InputEnded bool

	// PinnedBytes is about how much of the cache the command in progress pins,
	// beside its reply and its upload. See [Session.Hold].
	PinnedBytes int
	// chargedBytes is the part of the buffer budget that its selections take.
	chargedBytes int
	// WantedBytes is what a NeedBuffers step waits for.
	WantedBytes int
	// WaitedInVain says, for one turn, that a command which lacks memory must be refused.
	WaitedInVain bool

	// Listener is the address that the connection came in by.
	Listener net.Addr
	// LastActive is when bytes last came or went.
	LastActive engine.Time
	ending     Ending

	Dialect *Dialect
	Buffers *wire.Pool
	Hub     *observe.Hub
	// Waker resumes the connection after a Park step.
	Waker cache.Waker
	// Users is nil if no login is needed.
	Users *auth.Users
	// User is the name under which the connection has logged in, or empty.
	User string
}

// NewSession returns a session of the worker that has this handle and these buffers.
func NewSession(dialect *Dialect, users *auth.Users, hub *observe.Hub, handle *cache.Handle, buffers *wire.Pool, waker cache.Waker) *Session {
	s := &Session{Cache: handle.NewClient(waker), Dialect: dialect, Buffers: buffers, Hub: hub, Waker: waker, Users: users}
	s.In, s.Out = wire.NewInput(buffers), wire.NewReply(buffers, s.Cache.Values())
	return s
}

// Begin readies the session for a new connection, or for one UDP request.
func (s *Session) Begin(id int, peer netip.AddrPort, listener net.Addr) {
	s.Listener, s.Skip, s.InputEnded, s.LastActive, s.ending = listener, 0, false, s.Cache.Now(), ""
	s.Cache.ID, s.Cache.Peer, s.Cache.Role, s.User = id, peer, auth.Full, ""
	s.Call, s.LocalFlushes, s.Cache.Relayed, s.Cache.LongestReply = 0, false, false, 0
	if s.Users != nil {
		s.Cache.Role = auth.None
	}
}

// CanWait is false for a UDP request, which would hold up all that follow it.
func (s *Session) CanWait() bool {
	_, datagram := s.Listener.(*net.UDPAddr)
	return !datagram
}

// PeerCommand opens a connection from another member of the replication group.
const PeerCommand = "replicate"

// DirectPeer is a detached connection without TLS, which workers can use as well as other goroutines.
type DirectPeer interface {
	// TryWrite sends what the socket takes at once.
	TryWrite(data []byte) (sent int)
	// Receive takes the place of Read. It has a worker call take with whatever arrives, and
	// returns when the connection or take has failed.
	Receive(take func(data []byte) error) error
}

// Held reports whether the session must execute nothing until it is woken. A peer may
// log in and open its link meanwhile, since the hold may be waiting for just that.
func (s *Session) Held() bool {
	if !s.Cache.Holding() || !s.CanWait() || !s.LoggedIn() {
		return false
	}
	// A peer that has a password begins with version, to see whether that is needed.
	if in := s.In.Bytes(); bytes.HasPrefix(in, []byte(PeerCommand+" ")) || bytes.HasPrefix(in, []byte("version\r\n")) ||
		len(in) > 0 && in[0] == PeerMagic {
		return false
	}
	s.Cache.WakeAfterHold()
	return true
}

// LoggedIn reports whether the session has a role. It always has if no login is needed.
func (s *Session) LoggedIn() bool { return s.Cache.Role != auth.None }

// Login checks credentials and gives the session their role.
func (s *Session) Login(user, password []byte) bool {
	role := s.Users.Verify(user, password)
	if role == auth.None {
		s.FailLogin()
		return false
	}
	s.CompleteLogin(string(user), role)
	return true
}

// CompleteLogin ends an attempt to log in, and gives the session the user's role.
func (s *Session) CompleteLogin(user string, role auth.Role) {
	s.Cache.Role, s.User = role, user
	s.Cache.Counters.Inc(stats.AuthCmds)
}

// Revoked reports whether the session's user has lost the role since the login.
// Another node's link has no user: what admits it is the cluster's secret.
func (s *Session) Revoked() bool { return s.User != "" && !s.Users.Allows(s.User, s.Cache.Role) }

// LogOut takes the session's role away.
func (s *Session) LogOut() { s.Cache.Role, s.User = auth.None, "" }

// FailLogin ends an attempt to log in, and takes the session's role away.
func (s *Session) FailLogin() {
	s.LogOut()
	s.Cache.Counters.Inc(stats.AuthCmds)
	s.Cache.Counters.Inc(stats.AuthErrors)
}

// Ending is why a connection ends, in the words that watchers read.
type Ending string

// The endings.
const (
	EndedNormally Ending = "normal"
	EndedIdle     Ending = "idle_timeout"
	EndedInError  Ending = "error"
)

// End notes why the connection is about to end. The first reason stands.
func (s *Session) End(reason Ending) { s.ending = cmp.Or(s.ending, reason) }

// Quit returns the step of a client's request to close. Any other Close is taken for an error.
func (s *Session) Quit() Step {
	s.End(EndedNormally)
	return Close
}

// QuitCommand is Quit for the command of that name, which is counted.
func (s *Session) QuitCommand() Step {
	s.Cache.Counters.Inc(stats.Quits)
	return s.Quit()
}

// HangUp returns the step that closes a connection whose input makes no sense.
func (s *Session) HangUp(reason string) Step {
	if s.Hub.Verbose(1) {
		s.Hub.Log.Info().Int("conn", s.Cache.ID).Stringer("peer", s.Cache.Peer).Str("reason", reason).Msg("closing connection")
	}
	return Close
}

// Opened tells watchers of a connection that has begun.
func (s *Session) Opened() { s.publishConnection("") }

// Closed tells watchers that a connection has ended. Each Opened has one.
func (s *Session) Closed() {
	if s.InputEnded {
		s.End(EndedNormally)
	}
	s.End(EndedInError)
	s.publishConnection(string(s.ending))
	s.Cache.ForgetCommand()
}

func (s *Session) publishConnection(reason string) {
	if !s.Hub.Events.Wants(events.Connections) {
		return
	}
	transport := s.Listener.Network()
	if transport == "unix" {
		transport = "local"
	}
	s.Cache.Publish(&events.Event{Kind: events.Connections, Verb: transport, Status: reason})
}
