// Package cluster keeps a server in a cluster on ZooKeeper.
//
// A [Node] follows the life cycle: it opens sessions, pauses or stops when one
// ends, and watches the server's health. What it registers during a [Session] is up
// to its [Member]. Which keys it serves, forwards and hands over is decided by a
// [layout.Machine], which runs whether or not there is a session.
//
// # Invariants
//
//   - A node has at most one session, and a session never outlives its expiry:
//     no request of an old session lands in a new one.
//   - A plain node is in the layout before it is in the cache list, unless there is no layout.
//   - No worker waits for ZooKeeper. Only SetEnsemble, Rejoin and Leave do.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/peer"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
)

// Member is what a node registers while it has a session.
type Member interface {
	// Serve registers the node, calls [Session.Joined], and keeps the
	// registration until ctx ends, whose cause is ErrExpired or ErrLeft. After
	// ErrLeft the session stays usable for up to leaveGrace.
	//
	// Returning ends the session, with its ephemeral znodes. Before Joined that
	// fails the join; afterwards the node opens another, and calls Serve again.
	Serve(ctx context.Context, s *Session) error
}

// Resident is a member that needs no session to be safe, as one of a replication group
// does. Its node opens a new session whenever one ends, and neither pauses nor stops.
type Resident interface {
	Member
	// Start comes before the first Serve.
	Start(self zookeeper.Member)
	// Leave hands over what the member must. Sessions go on until it has returned.
	Leave() error
	// Standing never waits.
	Standing() Standing
}

// Standing is a resident's place in its group.
type Standing struct {
	// Master says that it leads, or has stopped as the last master. Alone says that no replica could follow it.
	Master, Alone bool
}

// Why a session, or a node, has ended.
var (
	ErrJoin      = errors.New("cannot join the cluster")
	ErrExpired   = errors.New("the ZooKeeper session has expired")
	ErrForgotten = errors.New("ZooKeeper has lost its data, and with it the session")
	ErrRemoved   = errors.New("the node's znode was deleted")
	ErrStuck     = errors.New("the heartbeat found the server stuck")
	ErrLeft      = errors.New("the node has left the cluster")
)

// noSessionError says that ZooKeeper could not be reached.
type noSessionError struct{ error }

func (e noSessionError) Unwrap() error { return e.error }

// leaveGrace is how long a member may go on using its session once told to leave.
const leaveGrace = 3 * time.Second

// Node is a server's place in a cluster. It is safe for concurrent use.
type Node struct {
	config *config.Cluster
	cache  *cache.Cache
	hub    *observe.Hub
	log    zerolog.Logger
	member Member
	// resident is the member, or nil if that is not one.
	resident Resident
	self     zookeeper.Member

	// ensemble is the list of ZooKeeper's servers, each as host:port. It is never empty.
	ensemble atomic.Pointer[[]string]
	applying sync.Mutex

	heartbeat *heartbeat
	keeper    *keeper

	session   atomic.Pointer[Session] // Nil between sessions.
	service   atomic.Pointer[string]
	rejoining atomic.Bool
	failStop  atomic.Bool
	// unlisted says that a plain node should be off the list, and relist that this has changed.
	// listed says that it is on the list, as far as it knows.
	unlisted, listed atomic.Bool
	relist           chan struct{}
	// origin is nil until a session has found the cache list.
	origin atomic.Pointer[origin]
	// lostListing belongs to the goroutine that runs the sessions. It says that the
	// last session ended while a plain node was on the list.
	lostListing bool
	departing   atomic.Bool
	departed    chan struct{}
	// leaveErr is the resident's, and is set before departed is closed.
	leaveErr error

	life   context.Context
	end    context.CancelCauseFunc
	joined chan struct{}
	failed chan struct{}
	done   chan struct{}
}

// New returns the node of a server that is bound to addrs.
func New(cfg *config.Cluster, c *cache.Cache, hub *observe.Hub, addrs []net.Addr, member Member) (*Node, error) {
	self, err := identify(cfg, addrs)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrJoin, err)
	}
	n := &Node{
		config: cfg, cache: c, hub: hub, log: hub.Log, member: member, self: self,
		relist: make(chan struct{}, 1), departed: make(chan struct{}), joined: make(chan struct{}), failed: make(chan struct{}), done: make(chan struct{}),
	}
	n.heartbeat = newHeartbeat(hub.Log, func() { pulse(c) })
	n.life, n.end = context.WithCancelCause(context.Background())
	n.ensemble.Store(&cfg.Ensemble)
	n.resident, _ = member.(Resident)
	n.failStop.Store(true)
	n.service.Store(&cfg.Service)
	return n, nil
}

// UsePeers must come before any worker runs.
func (n *Node) UsePeers(cfg *config.Config, access *peer.Access) {
	n.keeper = newKeeper(cfg, n.cache, n.hub, access, n.self)
}

// Start begins to join. The server's workers must be running.
func (n *Node) Start() {
	n.keeper.start()
	if n.resident != nil {
		n.resident.Start(n.self)
	}
	go func() { n.end(n.heartbeat.run(n.life)) }()
	go func() {
		defer close(n.done)
		n.end(n.runSessions())
		if !errors.Is(n.Err(), ErrLeft) {
			close(n.failed)
		}
	}()
}

// Joined is closed when the node has joined for the first time.
func (n *Node) Joined() <-chan struct{} { return n.joined }

func (n *Node) hasJoined() bool {
	select {
	case <-n.joined:
		return true
	default:
		return false
	}
}

// announce closes joined once the placement is usable. A group's node that does not lead may have long to wait for that.
func (n *Node) announce() {
	placed := func(v *view) bool {
		return v.Usable && !v.Vacancy || n.resident != nil && !n.resident.Standing().Master
	}
	if n.keeper.await(n.life, placed) {
		close(n.joined)
	}
}

// Failed is closed when the node is out of the cluster for good, unless it was told to leave.
func (n *Node) Failed() <-chan struct{} { return n.failed }

// Err says why the node is out: ErrLeft, ErrJoin, ErrExpired or ErrStuck.
func (n *Node) Err() error { return context.Cause(n.life) }

// Addr returns the address that the node publishes.
func (n *Node) Addr() string { return n.self.Addr }

// runSessions runs one session after another, and returns why there will be no more.
func (n *Node) runSessions() error {
	joined, err := n.runSession("join", func() { go n.announce() })
	if !joined {
		return fmt.Errorf("%w: %w", ErrJoin, err)
	}
	for n.life.Err() == nil {
		if n.resident == nil && errors.Is(err, ErrExpired) && n.dataWasLost() {
			err = ErrForgotten
		}
		// A paused node has nothing to lose with its session, even if it was about to rejoin.
		if n.lostListing && errors.Is(err, ErrExpired) {
			if n.failStop.Load() && !n.unlisted.Load() {
				return err
			}
			n.pause(err)
		}
		err = n.registerAgain(err)
	}
	return n.Err()
}

// pause keeps a plain node off the list. It hands its keys over, and goes on forwarding.
func (n *Node) pause(cause error) {
	n.setUnlisted(true)
	n.log.Warn().Err(cause).Msg("paused: out of the cluster until zkensemble rejoin")
}

// registerAgain tries until the member has served another session, and returns why that has ended.
func (n *Node) registerAgain(cause error) error {
	for reported := ""; n.life.Err() == nil; {
		if _, unreachable := errors.AsType[noSessionError](cause); !unreachable && cause.Error() != reported {
			reported = cause.Error()
			n.log.Warn().Err(cause).Msg("registering again")
		}
		var joined bool
		if joined, cause = n.runSession("rejoin", func() {}); joined {
			return cause
		}
		select {
		case <-n.life.Done():
		case <-time.After(trialInterval):
		}
	}
	return n.Err()
}

// runSession lets the member serve one session. The cause that it returns is never nil.
func (n *Node) runSession(action string, announce func()) (joined bool, cause error) {
	s, err := openSession(n, action, announce)
	if err != nil {
		return false, noSessionError{err}
	}
	n.session.Store(s)
	n.applyEnsemble() // It may have changed while the session was being opened.
	cause = s.serve(n.member)
	n.session.Store(nil)
	s.Close()
	return s.joined.Load(), cause
}

// Rejoin gives a paused or drained member its place again, and waits until it is listed.
func (n *Node) Rejoin() error {
	if n.rejoining.Swap(true) {
		return errors.New("the node is rejoining already")
	}
	defer n.rejoining.Store(false)
	switch {
	case !n.hasJoined():
		return errors.New("the node is still joining")
	case n.departing.Load():
		return ErrLeft
	case n.resident != nil && n.keeper.view.Load().Draining:
		n.keeper.setDraining(false)
		return nil
	case !n.unlisted.Load():
		return errors.New("the node is not paused")
	}
	ctx, cancel := context.WithTimeout(n.life, max(n.config.Timeout, minJoinWait))
	defer cancel()
	if n.keeper.await(ctx, func(*view) bool { return !n.listed.Load() }) { // It may still be on its way off the list.
		n.setUnlisted(false)
	}
	if !n.keeper.await(ctx, func(*view) bool { return n.Ready() || n.departing.Load() }) || n.departing.Load() {
		n.setUnlisted(true)
		return errors.New("the node could not be listed")
	}
	return nil
}

// Ready reports whether the node is registered, as far as it knows, and its placement is usable.
func (n *Node) Ready() bool {
	s := n.session.Load()
	return s != nil && s.joined.Load() && s.ctx.Err() == nil && (n.resident != nil || n.listed.Load() && !n.unlisted.Load()) && n.Placed()
}

// Connected reports whether the node has a session and a connection to ZooKeeper.
func (n *Node) Connected() bool {
	s := n.session.Load()
	return s != nil && s.Connected()
}

// Service returns the service code, or "" until the mapping has been read.
func (n *Node) Service() string { return *n.service.Load() }

// Timeout is the session timeout: the one that ZooKeeper granted, or without a
// session the one to ask for.
func (n *Node) Timeout() time.Duration {
	if s := n.session.Load(); s != nil {
		return s.Timeout()
	}
	return n.config.Timeout
}
