package reactor

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Address is where a datagram came from, in the kernel's form, which needs no allocation.
type Address struct {
	// An IPv4 address is shorter, and starts with the same family and port.
	raw    unix.RawSockaddrInet6
	length uint32
}

// AddrPort converts the address.
func (a *Address) AddrPort() netip.AddrPort {
	ip := netip.AddrFrom16(a.raw.Addr).Unmap()
	if a.raw.Family == unix.AF_INET {
		ip = netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&a.raw)).Addr)
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&a.raw.Port))[:]))
}

// ReceiveFrom takes one datagram from a UDP socket. What does not fit space is lost.
func (s Socket) ReceiveFrom(space []byte, from *Address) (int, error) {
	for {
		from.length = unix.SizeofSockaddrInet6
		n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s), uintptr(unsafe.Pointer(&space[0])), uintptr(len(space)),
			0, uintptr(unsafe.Pointer(&from.raw)), uintptr(unsafe.Pointer(&from.length)))
		if errno != unix.EINTR {
			return outcome(n, errno)
		}
	}
}

// SendTo sends one datagram from a UDP socket.
func (s Socket) SendTo(datagram []byte, to *Address) error {
	for {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s), uintptr(unsafe.Pointer(&datagram[0])), uintptr(len(datagram)),
			0, uintptr(unsafe.Pointer(&to.raw)), uintptr(to.length))
		if errno != unix.EINTR {
			_, err := outcome(n, errno)
			return err
		}
	}
}
