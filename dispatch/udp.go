package dispatch

import (
	"errors"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/reactor"
)

// udpBufferBytes is asked of the kernel for each direction, which grants at most
// net.core.rmem_max and wmem_max. Datagrams that find no room are lost.
const udpBufferBytes = 4 << 20

// UDPEndpoint is a UDP socket. It has no connections to hand out, so every
// worker reads it directly.
type UDPEndpoint struct {
	// Tag is as for an [Endpoint].
	Tag    int
	Socket reactor.Socket
	Addr   net.Addr
}

// ListenUDP binds one address, which it reads as [ListenTCP] does. The caller closes the socket.
func ListenUDP(addr netip.AddrPort) (*UDPEndpoint, error) {
	original, err := net.ListenUDP("udp"+ipVersion(addr), net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	defer original.Close() // A duplicate is not watched by Go's own poller.
	raw, err := original.SyscallConn()
	if err := errors.Join(err, original.SetReadBuffer(udpBufferBytes), original.SetWriteBuffer(udpBufferBytes)); err != nil {
		return nil, err
	}
	var fd int
	controlled := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(controlled, err); err != nil {
		return nil, err
	}
	return &UDPEndpoint{Socket: reactor.Socket(fd), Addr: original.LocalAddr()}, nil
}
