package forward

import (
	"errors"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
)

const (
	// After a dial that failed within quickFailure, calls fail for redialPause and then wait for
	// the next. After any slower failure they fail until a dial in the background has succeeded.
	quickFailure = 100 * time.Millisecond
	// redialPause outlasts a call's pause, or each try would meet a new dial and never fail.
	redialPause = 2 * maxPause

	// maxLoneLinks bounds the links to a node that carry one long reply each. When all are
	// taken, one whose client has read nothing for loneStallTime is ended.
	maxLoneLinks  = 16
	loneStallTime = 2 * time.Second
	// loneIdleTime is how long one is kept without use.
	loneIdleTime = 30 * time.Second
)

var (
	errSilent  = errors.New("it has not answered in time")
	errStalled = errors.New("the client reads too slowly while others wait")
)

// node is another node, or this one, as one worker knows it.
type node struct {
	forwarder *Forwarder
	route     cache.Route
	shared    *link
	lone      []*link
	// While silent, and until downUntil, calls fail at once. Only the end of the shared link
	// makes a node silent, since it takes a new one to find that the node is back.
	silent    bool
	downUntil time.Duration
	// reported is the failure that has been logged since a link last worked.
	reported string
}

func (n *node) down() bool { return n.silent || n.downUntil != 0 && n.forwarder.time() < n.downUntil }

func (n *node) sharedLink() *link {
	if n.shared == nil {
		n.shared = n.dial(false)
	}
	return n.shared
}

// loneLink returns a link without calls, or nil if there is none for now.
func (n *node) loneLink() *link {
	if i := slices.IndexFunc(n.lone, func(l *link) bool { return len(l.runs) == 0 }); i >= 0 {
		return n.lone[i]
	}
	stalled := func(l *link) bool { return l.paused && n.forwarder.time()-l.heard >= loneStallTime }
	if i := slices.IndexFunc(n.lone, stalled); i >= 0 && len(n.lone) == maxLoneLinks {
		n.lone[i].close(errStalled)
	}
	if len(n.lone) == maxLoneLinks {
		return nil
	}
	n.lone = append(n.lone, n.dial(true))
	return n.lone[len(n.lone)-1]
}

// forget follows the end of a link.
func (n *node) forget(l *link) {
	if n.shared == l {
		n.shared = nil
	}
	if i := slices.Index(n.lone, l); i >= 0 {
		n.lone = slices.Delete(n.lone, i, i+1)
	}
}

// noteFailure logs each cause once, and on one worker's behalf only as far as that has met it.
func (n *node) noteFailure(err error) {
	if f := n.forwarder; err.Error() != n.reported && f.life.Err() == nil {
		n.reported = err.Error()
		f.config.Hub.Log.Warn().Str("node", n.route.Addr).Err(err).Msg("cannot forward")
	}
}

// review ends the links that have been silent for too long. It reports false once the node is of no more use.
func (n *node) review() (wanted bool) {
	f, timeout := n.forwarder, replyTimeout
	if n.route.Replicated {
		timeout = replicatedTimeout
	}
	for i := len(n.lone); i >= 0; i-- { // A link that closes leaves the list.
		l := n.shared
		if i < len(n.lone) {
			l = n.lone[i]
		}
		switch {
		case l == nil:
		case len(l.runs) == 0 && l.lone && f.time()-l.heard >= loneIdleTime:
			l.close(nil)
		case len(l.runs) == 0:
		case l.socket != nil && !l.paused && f.time()-l.heard >= timeout:
			n.silent = n.silent || !l.lone
			n.noteFailure(errSilent)
			l.close(errSilent)
		default:
			wanted, f.busy = true, true
		}
	}
	if !wanted && !f.routesTo(n.route.Addr) {
		return false
	}
	if n.silent {
		f.busy = true
		n.sharedLink()
	}
	return true
}

func (n *node) close() {
	for len(n.lone) > 0 {
		n.lone[0].close(nil)
	}
	if n.shared != nil {
		n.shared.close(nil)
	}
}
