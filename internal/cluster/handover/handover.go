// Package handover moves the keys of some arcs of the ring from one member to others.
package handover

import (
	"context"
	"errors"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/peer"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
)

// Admit is asked when a source connects. It returns the arcs that the attempt brings here,
// and a context that ends when the attempt does, or this node's right to receive. Done is
// called once nothing more of that session can reach the cache.
type Admit func(ctx context.Context, from string, attempt uint64) (arcs ring.Table[bool], session context.Context, done func(), err error)

// Receiver is where a member that is to get keys can be reached.
type Receiver struct{ Addr, Hostname string }

// Plan is one attempt to give keys away.
type Plan struct {
	From    string
	Attempt uint64
	// Moves has the member that each arc goes to, or "" if it stays.
	Moves ring.Table[string]
	To    map[string]Receiver
}

// A ReceiverError is a failure of one receiver, or of the way to it.
type ReceiverError struct {
	// Name is the receiver's in the plan.
	Name string
	Err  error
}

func (e *ReceiverError) Error() string { return "handing over to " + e.Name + ": " + e.Err.Error() }
func (e *ReceiverError) Unwrap() error { return e.Err }

// Progress describes a node's hand-overs.
type Progress struct {
	Sending, Receiving bool
	// Done is the part of the copy that has been sent, from 0 to 1.
	Done float64
	// KeysSent and KeysReceived are totals since the start.
	KeysSent, KeysReceived uint64
}

// Mover is a node's side of all its hand-overs.
type Mover struct{}

// New registers the purpose "handover". No worker may be running yet.
func New(*config.Config, *cache.Cache, *observe.Hub, *peer.Access, Admit) *Mover { return &Mover{} }

// Transfer is a copy that is under way.
type Transfer struct{}

// Copy returns when it has nearly caught up, and keeps catching up until Finish.
func (m *Mover) Copy(context.Context, Plan) (*Transfer, error) { return nil, errors.ErrUnsupported }

// Finish is for after the freeze. It returns once all is sent, applied and replicated.
func (t *Transfer) Finish(context.Context) error { return errors.ErrUnsupported }

// Close ends the transfer.
func (t *Transfer) Close() {}

// Drop deletes every key in the arcs.
func (m *Mover) Drop(context.Context, ring.Table[bool]) error { return errors.ErrUnsupported }

// Progress never waits.
func (m *Mover) Progress() Progress { return Progress{} }

// Stop ends all hand-overs.
func (m *Mover) Stop() {}
