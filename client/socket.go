package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cloudwego/netpoll"
	"golang.org/x/sys/unix"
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

// dialSocket dials with the standard library and hands the socket to netpoll,
// whose own dialer reports a refused connection as one that the peer closed.
func dialSocket(addr string, timeout time.Duration) (*socket, error) {
	dialed, err := net.DialTimeout(networkOf(addr), addr, timeout)
	if errors.Is(err, context.DeadlineExceeded) { // It must not pass for the end of the caller's context.
		return nil, fmt.Errorf("no connection within %v: %w", timeout, os.ErrDeadlineExceeded)
	}
	if err != nil {
		return nil, err
	}
	defer dialed.Close()
	fd, err := duplicate(dialed.(syscall.Conn))
	if err != nil {
		return nil, err
	}
	c, err := netpoll.NewFDConnection(fd)
	if err != nil {
		return nil, err // netpoll has closed the descriptor.
	}
	return &socket{Connection: c}, nil
}

// duplicate returns a second descriptor for c's socket, which the caller owns.
func duplicate(c syscall.Conn) (fd int, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return 0, err
	}
	var dupErr error
	// netpoll never closes the descriptors 0 to 2.
	err = raw.Control(func(old uintptr) { fd, dupErr = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 3) })
	return fd, cmp.Or(err, os.NewSyscallError("dup", dupErr))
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
