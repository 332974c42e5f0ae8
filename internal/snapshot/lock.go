package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// The bytes of the lock file. A server that is stopping holds only the second,
// so its successor can tell it from one that will never let go.
const (
	servingByte = 0
	owningByte  = 1
)

// acquire refuses a file that another server is using, and waits for one that is saving.
func (f *File) acquire(ctx context.Context) (err error) {
	const retryInterval = 20 * time.Millisecond
	if f.lock, err = os.OpenFile(f.path+lockSuffix, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600); err != nil {
		return err
	}
	if err = f.setLock(servingByte, unix.F_WRLCK); errors.Is(err, unix.EAGAIN) {
		return fmt.Errorf("another server is using %s", f.path)
	}
	for meter := f.meter("waiting for the last server to save"); err == nil; meter.report(0, 0) {
		if err = f.setLock(owningByte, unix.F_WRLCK); !errors.Is(err, unix.EAGAIN) {
			break
		}
		time.Sleep(retryInterval)
		err = ctx.Err()
	}
	return err
}

func (f *File) setLock(offset int64, kind int16) error {
	if err := unix.FcntlFlock(f.lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: offset, Len: 1}); err != nil {
		return &os.PathError{Op: "lock", Path: f.lock.Name(), Err: err}
	}
	return nil
}

// Stopping lets a successor wait for the save. It comes before the ports close.
func (f *File) Stopping() { _ = f.setLock(servingByte, unix.F_UNLCK) } // At worst the successor is refused.

// Close gives the file up.
func (f *File) Close() {
	if f.removal != nil {
		f.removal.Stop()
	}
	_ = f.lock.Close()
}
