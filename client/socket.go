package client

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cloudwego/netpoll"
)

// A socket is a netpoll connection that one goroutine may close while others use it.
//
// netpoll's Close frees the buffers under a concurrent Read, and lends the
// poller's slot and the descriptor to the next connection. So Close here only
// shuts the socket down, which wakes its users, and the owner calls release once
// they have all returned.
type socket struct {
	netpoll.Connection
	reads atomic.Uint64 // Counts reads, so that a silent connection can be noticed.

	mu       sync.Mutex
	released bool
}

func networkOf(addr string) string {
	if strings.HasPrefix(addr, "/") {
		return "unix"
	}
	return "tcp"
}

func dialSocket(addr string, timeout time.Duration) (*socket, error) {
	c, err := netpoll.DialConnection(networkOf(addr), addr, timeout)
	if err != nil {
		return nil, err
	}
	return &socket{Connection: c}, nil
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Connection.Read(p)
	if err != nil && n == 0 && s.Reader().Len() > 0 {
		// netpoll can report a hang-up ahead of the bytes that came with it.
		n, err = s.Connection.Read(p)
	}
	s.reads.Add(1)
	return n, err
}

// Close makes reads and writes fail, once the bytes already received are read.
func (s *socket) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return net.ErrClosed
	}
	return syscall.Shutdown(s.Connection.(netpoll.Conn).Fd(), syscall.SHUT_RDWR)
}

// release frees the descriptor. No Read or Write may be running, or follow.
func (s *socket) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.released = true
	s.Connection.Close()
}
