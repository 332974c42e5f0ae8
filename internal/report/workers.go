package report

import (
	"net"
	"net/netip"
	"strconv"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/keytext"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/stats"
)

// workers counts from the start of the process, whatever has been reset.
func (r *Report) workers() {
	for i, w := range r.Server.Workers {
		prefix := strconv.Itoa(i) + ":"
		r.add(prefix+"connections", w.Connections.Load())
		r.add(prefix+"operations", w.Counters.Operations())
		for _, counter := range []stats.Counter{stats.BusyMicros, stats.BytesRead, stats.BytesWritten, stats.ConnYields} {
			r.add(prefix+stats.Definitions()[counter].Name, w.Counters.Load(counter))
		}
	}
}

// connection is what a worker copies of a session, to be spelled out later.
type connection struct {
	id       int
	peer     netip.AddrPort
	listener net.Addr
	state    string
	idle     engine.Time
}

func listConnections(w *protocol.Worker) (list []connection) {
	for s, state := range w.Loop.Sessions() {
		list = append(list, connection{s.ID, s.Peer, s.Listener, state, w.Now - s.LastActive})
	}
	return list
}

// conns asks one worker at a time, since only a worker may look at its sessions.
func (r *Report) conns() {
	const connectionsPerStep = 16
	var (
		waker   = r.Waker
		unasked = r.Server.Workers
		asking  bool
		answer  atomic.Pointer[[]connection]
		list    []connection
	)
	r.more = func() protocol.Step {
		if got := answer.Swap(nil); got != nil {
			list, asking = *got, false
		}
		switch {
		case asking:
			return protocol.Park
		case len(list) > 0:
			n := min(len(list), connectionsPerStep)
			r.addConnections(list[:n])
			list = list[n:]
		case len(unasked) == 0:
			r.more = nil
		case unasked[0] == r.Worker:
			list, unasked = listConnections(r.Worker), unasked[1:]
		default:
			w := unasked[0]
			unasked = unasked[1:]
			asking = w.Loop.Post(func() {
				answer.Store(new(listConnections(w)))
				waker.Wake()
			})
		}
		return protocol.Next
	}
}

func (r *Report) addConnections(list []connection) {
	for _, c := range list {
		network := c.listener.Network()
		listener := spellAddress(network, c.listener.String())
		prefix, peer := strconv.Itoa(c.id)+":", listener
		if c.peer.IsValid() {
			peer = spellAddress(network, c.peer.String())
		}
		r.add(prefix+"addr", peer)
		r.add(prefix+"listen_addr", listener)
		r.add(prefix+"state", "conn_"+c.state)
		r.add(prefix+"secs_since_last_cmd", c.idle)
	}
}

func spellAddress(network, address string) string {
	if network != "unix" && address[0] == '[' {
		network += "6"
	}
	return network + ":" + keytext.Word([]byte(address))
}
