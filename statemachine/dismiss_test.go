//go:build !race

package statemachine

import (
	"strings"
	"testing"
)

// deliver has input arrive at once, and gives the connection turns until it waits for its peer.
func (w *world) deliver(s *fakeSocket, input string) {
	s.input = append(s.input, input...)
	s.readable = len(s.input)
	for again := true; again; again = !s.closed && (s.readable > 0 || s.conn.yielded) {
		s.conn.Ready(s.interest)
		w.round(w.handle.Now)
	}
}

func TestDismissWaitsForTheRequestUnderWay(t *testing.T) {
	const insert, room = "lop insert l -1 1 create 0 0 0", 1 << 20
	for name, test := range map[string]struct {
		before, after, reply string
		writable             int
	}{
		"half a line":      {"get k", "\r\n", "END\r\n", room},
		"a long multi-get": {"get " + strings.Repeat("k ", 15000), "\r\n", "END\r\n", room},
		"an upload":        {"set k 0 0 2\r\na", "b\r\n", "STORED\r\n", room},
		"a pipe":           {insert + " pipe\r\na\r\n", insert + "\r\nb\r\n", "RESPONSE 2\r\nCREATED_STORED\r\nSTORED\r\nEND\r\n", room},
		"an unsent reply":  {"mn\r\n", "", "MN\r\n", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "simple", nil)
			s := w.connect("", weather{})
			s.writable = test.writable
			w.deliver(s, test.before)
			if !w.Dismiss() || s.closed {
				t.Fatal("the request is not waited for")
			}
			s.writable = room
			w.deliver(s, test.after)
			if string(s.output) != test.reply || !s.closed || w.Dismiss() {
				t.Fatalf("the reply is %q, and the connection is in %v", s.output, s.conn.state)
			}
			w.end()
		})
	}
}

func TestDismissClosesIdleConnectionsAndDoesNotWaitForWatchers(t *testing.T) {
	w := newWorld(t, "simple", nil)
	silent, idle, watcher := w.connect("", weather{}), w.connect("", weather{}), w.connect("", weather{})
	idle.writable, watcher.writable = 100, 100
	w.deliver(idle, "mn\r\n")
	w.deliver(watcher, "watch fetchers\r\n")
	if busy := w.Dismiss(); busy || !silent.closed || !idle.closed {
		t.Fatalf("busy is %v, and the idle connections are in %v and %v", busy, silent.conn.state, idle.conn.state)
	}
	watcher.conn.closeNow()
	w.end()
}

func TestDismissWaitsForRepliesThatTheKernelHolds(t *testing.T) {
	w := newWorld(t, "simple", nil)
	s := w.connect("", weather{})
	s.writable, s.undelivered = 100, true
	w.deliver(s, "mn\r\n")
	if !w.Dismiss() || s.closed {
		t.Fatal("the reply is not waited for")
	}
	w.deliver(s, "mn\r\n")
	if s.closed || string(s.output) != "MN\r\n" {
		t.Fatalf("a late request has closed the connection or has run: %q", s.output)
	}
	s.undelivered = false
	if w.Dismiss() {
		t.Fatal("the wait goes on after the delivery")
	}
	s.conn.closeNow()
	w.end()
}
