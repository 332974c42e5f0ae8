package metrics

import (
	"net"
	"net/http"
	"slices"
	"testing"
)

type closable struct {
	net.Conn
	closed bool
}

func (c *closable) Close() error {
	c.closed = true
	return nil
}

func TestWhichConnectionMakesRoom(t *testing.T) {
	const newcomer, none = maxConnections, -1
	type change struct {
		conn  int
		state http.ConnState
	}
	for name, c := range map[string]struct {
		all    http.ConnState
		then   []change
		closed int
	}{
		"the oldest of those that never asked": {http.StateNew, nil, 0},
		"the one that has been idle longest":   {http.StateIdle, []change{{0, http.StateActive}, {0, http.StateIdle}}, 1},
		"an idle one before any busy one":      {http.StateActive, []change{{7, http.StateIdle}}, 7},
		"the newcomer if all are busy":         {http.StateActive, nil, newcomer},
		"none once a client has left":          {http.StateIdle, []change{{7, http.StateClosed}}, none},
	} {
		var open connections
		conns := make([]closable, maxConnections+1)
		for i := range maxConnections {
			open.track(&conns[i], http.StateNew)
			if c.all != http.StateNew {
				open.track(&conns[i], c.all)
			}
		}
		for _, next := range append(c.then, change{newcomer, http.StateNew}) {
			open.track(&conns[next.conn], next.state)
		}
		closed := slices.IndexFunc(conns, func(c closable) bool { return c.closed })
		if closed != c.closed || len(open.open) != maxConnections {
			t.Errorf("%s: closed %d, want %d; %d are open", name, closed, c.closed, len(open.open))
		}
	}
}
