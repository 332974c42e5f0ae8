package metrics

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

// connections keeps at most maxConnections open. To admit another it closes the
// one that has waited longest for a request, so that scrapers which keep their
// connections cannot lock a probe out.
type connections struct {
	mu sync.Mutex
	// open is in the order of each connection's last change of state.
	open []connection
}

type connection struct {
	conn net.Conn
	// busy is set while a request is being answered.
	busy bool
}

// track is an [http.Server.ConnState].
func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if state != http.StateNew {
		i := slices.IndexFunc(c.open, func(o connection) bool { return o.conn == conn })
		if i < 0 {
			return // It was closed to make room.
		}
		c.open = slices.Delete(c.open, i, i+1)
	}
	if state == http.StateClosed || state == http.StateHijacked {
		return
	}
	c.open = append(c.open, connection{conn, state == http.StateActive})
	if len(c.open) > maxConnections {
		// If all the others are busy, this finds the new one.
		i := slices.IndexFunc(c.open, func(o connection) bool { return !o.busy })
		_ = c.open[i].conn.Close()
		c.open = slices.Delete(c.open, i, i+1)
	}
}
