package client

import (
	"errors"
	"fmt"
	"strings"
)

// A server's ordinary answers. The command ran, and this was its outcome.
var (
	ErrNotFound        = errors.New("quiver: key not found")
	ErrNotStored       = errors.New("quiver: not stored")
	ErrExists          = errors.New("quiver: key exists, or has changed")
	ErrElementNotFound = errors.New("quiver: element not found")
	ErrElementExists   = errors.New("quiver: element exists")
	ErrNothingToUpdate = errors.New("quiver: nothing to update")
	ErrTypeMismatch    = errors.New("quiver: key holds another type")
	ErrBKeyMismatch    = errors.New("quiver: tree holds the other kind of bkey")
	ErrEFlagMismatch   = errors.New("quiver: eflag is missing or too short")
	ErrOverflowed      = errors.New("quiver: collection is full")
	ErrOutOfRange      = errors.New("quiver: out of range")
	ErrUnreadable      = errors.New("quiver: collection is not readable")
	ErrNotSupported    = errors.New("quiver: not supported by this server")
)

// What became of a command that got no answer. Each comes with a cause.
var (
	// ErrNotExecuted means that the command had no effect, so it is safe to repeat.
	ErrNotExecuted = errors.New("quiver: not executed")
	// ErrOutcomeUnknown means that the command was sent, and may have run or may yet run.
	ErrOutcomeUnknown = errors.New("quiver: outcome unknown")
)

// Causes, besides a context's error and those of the network.
var (
	// ErrUnavailable means that no node would take the command: its owner cannot be
	// reached, its group has no master, the cluster is empty, or refusals and
	// redirects led nowhere.
	ErrUnavailable = errors.New("quiver: no node available")
	// ErrAuth means that a node wants a login, refused the one given, or could
	// not prove that it knows the password.
	ErrAuth = errors.New("quiver: not logged in")
	// ErrProtocol means that a node's reply made no sense, and its connection was closed.
	ErrProtocol = errors.New("quiver: malformed reply")
	// ErrClosed means that the client was closed.
	ErrClosed = errors.New("quiver: client is closed")
)

// Mistakes that are caught before the command is sent.
var (
	// ErrInvalidKey means that a key is empty, holds a space or a control
	// character, or is longer than its server allows.
	ErrInvalidKey = errors.New("quiver: invalid key")
	// ErrInvalidArgument means that some other argument cannot be sent.
	ErrInvalidArgument = errors.New("quiver: invalid argument")
	// ErrPipelineFull means that a pipeline was given more than [MaxPipeline] commands.
	ErrPipelineFull = errors.New("quiver: pipeline is full")
)

// A ServerError is a reply that begins ERROR, CLIENT_ERROR, SERVER_ERROR or ATTR_ERROR.
// If it may stand for a write that ran but was not confirmed, it comes wrapped
// in [ErrOutcomeUnknown].
type ServerError struct {
	Reply string // The whole line.
}

func (e *ServerError) Error() string { return fmt.Sprintf("quiver: server answered %q", e.Reply) }

// Is makes a server's complaint of an unknown command match [ErrNotSupported].
func (e *ServerError) Is(target error) bool {
	return target == ErrNotSupported && strings.HasPrefix(e.Reply, "ERROR")
}

// noMaster reports whether a write did not run because its group is between masters.
func (e *ServerError) noMaster() bool { return e.Reply == "SERVER_ERROR no master is taking writes" }

// mayBeOutage reports whether the line may tell of the server's state, such as a
// lost lease or an unconfirmed write, and not of the command. A line that is not
// known counts, so that a write that may have run is never reported as rejected.
func (e *ServerError) mayBeOutage() bool {
	return strings.HasPrefix(e.Reply, "SERVER_ERROR") &&
		!strings.Contains(e.Reply, "out of memory") && !strings.Contains(e.Reply, "too large")
}

// leavesData reports whether the server may have left the command's data line
// unread. It then takes the data for commands, and its replies fall out of step.
func (e *ServerError) leavesData() bool {
	for _, prefix := range []string{
		"ERROR", "CLIENT_ERROR bad command line", "CLIENT_ERROR bad data chunk", "CLIENT_ERROR too long field name",
	} {
		if strings.HasPrefix(e.Reply, prefix) {
			return true
		}
	}
	return false
}

// A PanicError says that a [Loader] panicked, or ended its goroutine.
type PanicError struct {
	Value any // What it panicked with. It is nil after runtime.Goexit.
	Stack []byte
}

func (e *PanicError) Error() string {
	return fmt.Sprintf("quiver: the loader panicked: %v\n%s", e.Value, e.Stack)
}

// A NodeError names the node with which a call failed to get an answer.
type NodeError struct {
	Addr string
	Err  error
}

func (e *NodeError) Error() string { return "node " + e.Addr + ": " + e.Err.Error() }

func (e *NodeError) Unwrap() error { return e.Err }

// A CommandError is the failure of one command of a [Pipeline], or of one key of
// a call on many keys. One alone is returned as it is. Several are returned as
// one error whose Unwrap() []error method lists them by rising Index.
type CommandError struct {
	Index int // The place of the command, or of the key's first mention, from 0.
	Key   string
	Err   error
}

func (e *CommandError) Error() string {
	return fmt.Sprintf("command %d on key %.80q: %v", e.Index, e.Key, e.Err)
}

func (e *CommandError) Unwrap() error { return e.Err }

// joinedErrors is errors.Join with a message that stays one line for 500 errors.
type joinedErrors []error

func (e joinedErrors) Error() string { return fmt.Sprintf("%v (and %d more)", e[0], len(e)-1) }

func (e joinedErrors) Unwrap() []error { return e }

func join(errs []error) error {
	switch len(errs) {
	case 0:
		return nil
	case 1:
		return errs[0]
	}
	return joinedErrors(errs)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalidArgument, fmt.Sprintf(format, args...))
}

func notExecuted(cause error) error { return fmt.Errorf("%w: %w", ErrNotExecuted, cause) }

func outcomeUnknown(cause error) error { return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause) }

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }
