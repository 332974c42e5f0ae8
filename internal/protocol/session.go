// Package protocol is what the codecs share: a connection's session, the steps
// by which a codec steers the state machine, and the key-value operations with
// their counting and access rules.
//
// A codec turns bytes into an engine call and a status into bytes. It never
// touches a socket, and never waits.
package protocol

import (
	"net"
	"net/netip"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/wire"
)

// Step is what a codec asks the state machine to do next.
type Step uint8

const (
	// Next ends a command, or a bounded part of a long one.
	Next Step = iota
	// Line queues Session.Line, then goes on as Next does.
	Line
	// NeedInput waits for more bytes before Parse is called again.
	NeedInput
	// Receive reads Session.Body and then calls Finish.
	Receive
	// Park sends what is queued, then calls Parse again after Session.Wake, on
	// input, or at the end of the input. It may also be called for no reason.
	Park
	// Close sends what is queued and ends the connection.
	Close
	// NeedBuffers calls Parse again once the buffer budget has room, or with
	// Session.WaitedInVain. See [Session.AwaitBuffers].
	NeedBuffers
)

// So much work costs a turn one more step.
const (
	visitsPerStep      = 64
	copiedBytesPerStep = 16 << 10
)

// Codec is one connection's protocol.
type Codec interface {
	// Parse takes one command from the session's input, or goes on with a long one.
	Parse() Step
	// Finish ends a command that asked to Receive. If memory ran out instead,
	// received is false: the codec gives up the draft, and the rest of the body
	// will be swallowed.
	Finish(received bool) Step
	// Reset releases whatever the codec holds, and readies it for a new connection.
	Reset()
}

// Body is the part of a request that follows its line or header.
type Body struct {
	// Draft, if it is pinned, receives the value. It is the codec's again in Finish.
	Draft engine.Draft
	// Buffered is how many bytes after that must be in the input before Finish.
	Buffered int
	// Size is the length of the draft's value.
	Size int

	postponed *postponement
}

// Waker resumes a parked connection. Wake may be called from any goroutine, and
// is harmless after the connection has closed.
type Waker interface {
	Wake()
}

// Session is one connection as a codec sees it. It belongs to its worker.
type Session struct {
	*Worker
	Waker

	In  wire.Input
	Out wire.Reply

	// Line is the reply of a Line step, with its CRLF.
	Line string
	Body Body
	// onFailure belongs to the store whose value is in Body.
	onFailure OnFailure
	// Skip is how many bytes to swallow before the next Parse.
	Skip int64
	// Steps is how many more the turn has. A step that does the work of several takes off the others.
	Steps int
	// InputEnded says that the peer will send nothing more.
	InputEnded bool

	Holdings
	// WantedBytes is what a NeedBuffers step waits for.
	WantedBytes int
	// WaitedInVain says, for one turn, that a command which lacks memory must be refused.
	WaitedInVain bool

	Role auth.Role
	// Replicating marks a replica's link, which is never Held.
	Replicating bool
	held        bool

	// ID is the connection's descriptor, and Listener the address it came in by.
	ID       int
	Listener net.Addr
	// Peer is not valid for a unix socket.
	Peer netip.AddrPort
	// LastActive is when bytes last came or went.
	LastActive engine.Time
	ending     Ending
}

// Login checks credentials and gives the session their role.
func (s *Session) Login(user, password []byte) bool {
	s.Role = s.Server.Users.Verify(user, password)
	s.countLogin(s.Role != auth.None)
	return s.Role != auth.None
}

// FailLogin ends an attempt to log in that had no credentials to check. Like any
// that fails, it takes the session's role away.
func (s *Session) FailLogin() {
	s.Role = auth.None
	s.countLogin(false)
}
