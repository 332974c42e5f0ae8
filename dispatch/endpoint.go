package dispatch

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/cloudwego/netpoll"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/reactor"
)

// Endpoint is a listening socket.
type Endpoint struct {
	// Tag is the caller's own, to tell a worker how to treat the connections.
	Tag int
	// Encrypted says that clients understand nothing before a handshake.
	Encrypted bool

	// The listener's Close would close its descriptor twice, so it is never
	// called: the collector frees the descriptor once, after the endpoint is gone.
	listener netpoll.Listener
	addr     net.Addr
}

// ListenTCP listens on one address. An address that is not valid stands for
// every interface, in both IP versions.
func ListenTCP(addr netip.AddrPort, backlog int) (*Endpoint, error) {
	return listen("tcp"+ipVersion(addr), net.TCPAddrFromAddrPort(addr).String(), backlog, tuneTCP)
}

// ipVersion ends a network's name, so that a wildcard address covers its own version only.
func ipVersion(addr netip.AddrPort) string {
	switch ip := addr.Addr(); {
	case ip.Is4():
		return "4"
	case ip.Is6():
		return "6"
	default:
		return ""
	}
}

// tuneTCP sets options that accepted sockets inherit.
func tuneTCP(fd int) error {
	return errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1))
}

// ListenUnix listens on a unix socket, replacing one that nobody listens on.
func ListenUnix(path string, mode fs.FileMode, backlog int) (*Endpoint, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", path); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, unix.ECONNREFUSED) {
			_ = os.Remove(path) // If it stays, bind says so.
		}
	}
	// The file takes the socket's mode at bind, so it is never open to more than
	// was asked for. Chmod then gives back what the umask took.
	e, err := listen("unix", path, backlog, func(fd int) error { return unix.Fchmod(fd, uint32(mode)) })
	if err != nil || path[0] == '@' {
		return e, err
	}
	if err := os.Chmod(path, mode); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func listen(network, address string, backlog int, prepare func(fd int) error) (*Endpoint, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var prepared error
		err := raw.Control(func(fd uintptr) { prepared = prepare(int(fd)) })
		return errors.Join(err, prepared)
	}}
	config.SetMultipathTCP(false) // Go turns it on for listeners, and no cache client speaks it.
	original, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	if unixListener, ok := original.(*net.UnixListener); ok {
		unixListener.SetUnlinkOnClose(false)
	}
	defer original.Close() // netpoll keeps a duplicate.
	listener, err := netpoll.ConvertListener(original)
	if err != nil {
		return nil, err
	}
	if err := unix.Listen(listener.Fd(), backlog); err != nil {
		return nil, os.NewSyscallError("listen", err)
	}
	return &Endpoint{listener: listener, addr: original.Addr()}, nil
}

// Addr returns the address that the endpoint is bound to.
func (e *Endpoint) Addr() net.Addr { return e.addr }

// Close stops listening. A unix socket's file stays, as memcached's does.
func (e *Endpoint) Close() { _ = unix.Shutdown(e.listener.Fd(), unix.SHUT_RDWR) }

func (e *Endpoint) accept() (Job, error) {
	fd, peer, err := unix.Accept4(e.listener.Fd(), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	job := Job{Socket: reactor.Socket(fd), Endpoint: e}
	switch peer := peer.(type) {
	case *unix.SockaddrInet4:
		job.Peer = netip.AddrPortFrom(netip.AddrFrom4(peer.Addr), uint16(peer.Port))
	case *unix.SockaddrInet6:
		job.Peer = netip.AddrPortFrom(netip.AddrFrom16(peer.Addr).Unmap(), uint16(peer.Port))
	}
	return job, err
}
