package flash

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Disk is a file as the tier uses it. It must be safe for concurrent use.
type Disk interface {
	// Read fills the pieces, whose list it may change. Unless it may wait, it fails
	// for what is not in the system's cache, and has the system fetch that.
	Read(pieces [][]byte, offset int64, wait bool) error
	io.WriterAt
	Truncate(size int64) error
	Sync() error
	Close() error
}

// ErrForeign says that a file has data which is not Quiver's.
var ErrForeign = errors.New("it has data that is not Quiver's; remove it, or name another file")

type osFile struct {
	*os.File
	fd int
}

// Open creates a file if need be, locks it, and makes it private. With overwrite it may have anybody's data.
func Open(path string, overwrite bool) (Disk, error) {
	// O_NONBLOCK keeps a named pipe from holding up the start. It means nothing for a regular file.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	f := &osFile{file, int(file.Fd())}
	if err := f.claim(overwrite); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return f, nil
}

func (f *osFile) claim(overwrite bool) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	// This kind of lock also meets the one that memcached takes.
	switch err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); {
	case errors.Is(err, unix.EAGAIN):
		return errors.New("another server is using it")
	case err != nil:
		return err
	}
	if info.Size() > 0 && !overwrite {
		start := make([]byte, len(magic))
		if _, err := f.ReadAt(start, 0); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if !bytes.Equal(start, []byte(magic)) {
			return ErrForeign
		}
	}
	_ = unix.Fadvise(f.fd, 0, 0, unix.FADV_RANDOM) // Only a hint.
	return f.Chmod(0o600)
}

func (f *osFile) Read(pieces [][]byte, offset int64, wait bool) error {
	const mostPieces = 1024 // IOV_MAX
	flags := unix.RWF_NOWAIT
	if wait {
		flags = 0
	}
	for len(pieces) > 0 {
		n, err := unix.Preadv2(f.fd, pieces[:min(len(pieces), mostPieces)], offset, flags)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		}
		for offset += int64(n); len(pieces) > 0 && n >= len(pieces[0]); pieces = pieces[1:] {
			n -= len(pieces[0])
		}
		if n > 0 {
			pieces[0] = pieces[0][n:]
		}
	}
	return nil
}

// isFull reports whether a write has failed because the file cannot grow.
func isFull(err error) bool {
	return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EFBIG)
}
