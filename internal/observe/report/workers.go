package report

import (
	"strconv"
	"sync/atomic"

	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

// workers counts from the start of the process, whatever has been reset.
func (r *Report) workers() {
	for i, w := range r.source.Hub.Recorders {
		prefix := strconv.Itoa(i) + ":"
		r.add(prefix+"connections", w.Connections.Load())
		r.add(prefix+"operations", w.Counters.Operations())
		for _, counter := range []stats.Counter{stats.BusyMicros, stats.BytesRead, stats.BytesWritten, stats.ConnYields} {
			r.add(prefix+stats.Definitions()[counter].Name, w.Counters.Load(counter))
		}
	}
}

// conns asks one worker at a time for a page, since only a worker may look at its connections.
func (r *Report) conns() {
	type answer struct {
		page []protocol.Connection
		next int
	}
	var (
		waker    = r.session.Waker
		loops    = r.source.Loops
		cursor   int
		asking   bool
		answered atomic.Pointer[answer]
	)
	r.more = func() protocol.Step {
		if a := answered.Swap(nil); a != nil {
			r.addConnections(a.page)
			asking, cursor = false, a.next
			if cursor == 0 {
				loops = loops[1:]
			}
			return protocol.Next
		}
		if len(loops) == 0 {
			r.more = nil
			return protocol.Next
		}
		if !asking {
			asking = true
			loop, from := loops[0], cursor
			ask := func() {
				page, next := loop.Connections(from)
				answered.Store(&answer{page, next})
				waker.Wake()
			}
			if !r.session.CanWait() && len(r.source.Loops) == 1 {
				ask() // A UDP request cannot wait, but needs no other worker.
				return protocol.Next
			}
			if !loop.Post(ask) {
				answered.Store(new(answer))
				return protocol.Next
			}
		}
		return protocol.Park
	}
}

func (r *Report) addConnections(list []protocol.Connection) {
	for _, c := range list {
		network := c.Listener.Network()
		listener := spellAddress(network, c.Listener.String())
		prefix, peer := strconv.Itoa(c.ID)+":", listener
		if c.Peer.IsValid() {
			peer = spellAddress(network, c.Peer.String())
		}
		r.add(prefix+"addr", peer)
		r.add(prefix+"listen_addr", listener)
		r.add(prefix+"state", "conn_"+c.State)
		r.add(prefix+"secs_since_last_cmd", c.IdleSeconds)
		if c.User != "" {
			r.add(prefix+"user", keytext.Word([]byte(c.User)))
		}
	}
}

func spellAddress(network, address string) string {
	if network != "unix" && address[0] == '[' {
		network += "6"
	}
	return network + ":" + keytext.Word([]byte(address))
}
