package reactor

import (
	"errors"
	"io"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ErrWouldBlock says that a socket is not ready.
var ErrWouldBlock = errors.New("socket is not ready")

// Socket is a non-blocking stream socket. Its calls cannot block, so they are
// made without telling the Go scheduler.
type Socket int

// maxPieces is how many pieces one Write sends. Linux allows 1,024.
const maxPieces = 256

// Read fills first, then second, with what the socket has. Either may be empty,
// but not both. The end of the stream is io.EOF.
func (s Socket) Read(first, second []byte) (int, error) {
	for {
		var n uintptr
		var errno unix.Errno
		if len(first) == 0 {
			// recvfrom skips the file layer that read and readv pass through.
			n, _, errno = unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s),
				uintptr(unsafe.Pointer(&second[0])), uintptr(len(second)), 0, 0, 0)
		} else {
			vector := [2]unix.Iovec{iovec(first), iovec(second)}
			n, _, errno = unix.RawSyscall(unix.SYS_READV, uintptr(s), uintptr(unsafe.Pointer(&vector)), 2)
		}
		if errno == 0 && n == 0 {
			return 0, io.EOF
		}
		if errno != unix.EINTR {
			return outcome(n, errno)
		}
	}
}

// Write sends as much of the pieces as the socket takes in one call.
func (s Socket) Write(pieces [][]byte) (int, error) {
	for {
		var n uintptr
		var errno unix.Errno
		if len(pieces) == 1 {
			n, _, errno = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s),
				uintptr(unsafe.Pointer(unsafe.SliceData(pieces[0]))), uintptr(len(pieces[0])), unix.MSG_NOSIGNAL, 0, 0)
		} else {
			n, errno = s.writev(pieces[:min(len(pieces), maxPieces)])
		}
		if errno != unix.EINTR {
			return outcome(n, errno)
		}
	}
}

// writev keeps its vector on the stack, where unix.Writev would allocate it.
func (s Socket) writev(pieces [][]byte) (uintptr, unix.Errno) {
	var vector [maxPieces]unix.Iovec
	for i, piece := range pieces {
		vector[i] = iovec(piece)
	}
	n, _, errno := unix.RawSyscall(unix.SYS_WRITEV, uintptr(s), uintptr(unsafe.Pointer(&vector)), uintptr(len(pieces)))
	return n, errno
}

// waitUnannounced is epoll_wait without telling the Go scheduler, which takes the
// thread for running. Its preemption signal still ends the wait, with EINTR.
func waitUnannounced(epoll int, events []unix.EpollEvent, milliseconds int) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), uintptr(milliseconds), 0, 0)
	return outcome(n, errno)
}

// CloseWrite tells the peer that nothing more will be sent.
func (s Socket) CloseWrite() error { return unix.Shutdown(int(s), unix.SHUT_WR) }

// Undelivered reports whether the kernel still holds written bytes that the peer has not acknowledged.
func (s Socket) Undelivered() bool {
	queued, err := unix.IoctlGetUint32(int(s), unix.SIOCOUTQ)
	return err == nil && queued > 0
}

// Close frees the descriptor, which Linux does even when it reports an error.
func (s Socket) Close() error { return unix.Close(int(s)) }

// ResetOnClose makes Close reset the connection, and discard what the kernel has yet to deliver.
func (s Socket) ResetOnClose() error {
	return unix.SetsockoptLinger(int(s), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

// Shutdown ends both directions, and with them any Await.
func (s Socket) Shutdown() error { return unix.Shutdown(int(s), unix.SHUT_RDWR) }

// Await waits until one of the events may hold. It is for goroutines other than a loop's.
func (s Socket) Await(events Events) error {
	// The conditions have the same numbers for poll as for epoll.
	_, err := unix.Poll([]unix.PollFd{{Fd: int32(s), Events: int16(events)}}, -1)
	if errors.Is(err, unix.EINTR) {
		return nil
	}
	return err
}

// AwaitBriefly is Await for a few milliseconds, and reports whether an event has come. Like
// a busy loop it does not tell the Go scheduler, so it needs a processor to spare.
func (s Socket) AwaitBriefly(events Events) bool {
	watched, timeout := unix.PollFd{Fd: int32(s), Events: int16(events)}, unix.Timespec{Nsec: 2e6}
	n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), 1, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
	return errno == 0 && n > 0
}

// Duplicate returns another descriptor for the same socket.
func (s Socket) Duplicate() (Socket, error) {
	duplicate, err := unix.FcntlInt(uintptr(s), unix.F_DUPFD_CLOEXEC, 0)
	return Socket(duplicate), err
}

func iovec(b []byte) unix.Iovec {
	v := unix.Iovec{Base: unsafe.SliceData(b)}
	v.SetLen(len(b))
	return v
}

func outcome(n uintptr, errno unix.Errno) (int, error) {
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN:
		return 0, ErrWouldBlock
	default:
		return 0, errno
	}
}
