package load

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// None of these calls can block, so they bypass the Go scheduler, whose monitor
// thread would otherwise keep waking on the generator's core.

// transfer reads or writes, and returns -1 if the socket is not ready.
func transfer(call uintptr, fd int, b []byte) (int, error) {
	n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return -1, nil
	}
	return 0, errno
}

// poll returns the events that are ready now.
func poll(epoll int, events []unix.EpollEvent) ([]unix.EpollEvent, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	switch errno {
	case 0:
		return events[:n], nil
	case unix.EINTR:
		return nil, nil
	}
	return nil, errno
}
