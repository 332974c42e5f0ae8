package report

import (
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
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

// connectionsPerPage bounds what one request holds while its peer is not reading.
const connectionsPerPage = 128

// listConnections returns a page of the worker's connections, those with the lowest IDs from the given one.
func listConnections(w *protocol.Worker, from int) (list []connection) {
	below := math.MaxInt
	keepLowest := func() {
		slices.SortFunc(list, func(a, b connection) int { return a.id - b.id })
		if len(list) > connectionsPerPage {
			list, below = list[:connectionsPerPage], list[connectionsPerPage].id
		}
	}
	for s, state := range w.Loop.Sessions() {
		if s.ID < from || s.ID >= below {
			continue
		}
		if list = append(list, connection{s.ID, s.Peer, s.Listener, state, w.Now - s.LastActive}); len(list) == 2*connectionsPerPage {
			keepLowest()
		}
	}
	keepLowest()
	return list
}

// conns asks one worker at a time, since only a worker may look at its sessions.
func (r *Report) conns() {
	const connectionsPerStep = 16
	var (
		waker   = r.Waker
		workers = r.Server.Workers
		from    int
		asking  bool
		answer  atomic.Pointer[[]connection]
		list    []connection
	)
	take := func(page []connection) {
		if list, asking = page, false; len(page) == connectionsPerPage {
			from = page[len(page)-1].id + 1
		} else {
			from, workers = 0, workers[1:]
		}
	}
	r.more = func() protocol.Step {
		if page := answer.Swap(nil); page != nil {
			take(*page)
		}
		switch {
		case asking:
			return protocol.Park
		case len(list) > 0:
			n := min(len(list), connectionsPerStep)
			r.addConnections(list[:n])
			list = list[n:]
		case len(workers) == 0:
			r.more = nil
		case workers[0] == r.Worker:
			take(listConnections(r.Worker, from))
		default:
			w, from := workers[0], from
			asking = w.Loop.Post(func() {
				answer.Store(new(listConnections(w, from)))
				waker.Wake()
			})
			if !asking {
				take(nil)
			}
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
