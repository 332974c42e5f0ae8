package snapshot

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// writebackBytes is how much is written before the disk is told to start on it.
const writebackBytes = 8 << 20

// Replacement is a temporary file that takes another's name once it is whole.
type Replacement struct {
	file            *os.File
	path            string
	written, queued int64
}

// Replace begins a file that only its owner can read, beside path. The caller
// must Discard it, which does nothing after a Commit.
func Replace(path string) (*Replacement, error) {
	path, err := resolve(path)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+temporarySuffix+"*")
	return &Replacement{file: file, path: path}, err
}

// Write keeps the disk busy from the start, so that the final sync has little left to do.
func (r *Replacement) Write(b []byte) (int, error) {
	n, err := r.file.Write(b)
	r.written += int64(n)
	if r.written-r.queued >= writebackBytes {
		_ = unix.SyncFileRange(int(r.file.Fd()), r.queued, r.written-r.queued, unix.SYNC_FILE_RANGE_WRITE) // Only a hint.
		r.queued = r.written
	}
	return n, err
}

// Commit puts the file on the disk, and then its name.
func (r *Replacement) Commit() error {
	if err := errors.Join(r.file.Sync(), r.file.Close()); err != nil {
		return err
	}
	return rename(r.file.Name(), r.path)
}

// Discard removes the temporary file.
func (r *Replacement) Discard() {
	_ = r.file.Close()
	_ = os.Remove(r.file.Name())
}

// rename returns once the new name would survive a power failure.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// resolve follows symbolic links, which a rename would replace, even to a file
// that does not exist. It refuses what is there unless that is a regular file.
func resolve(path string) (string, error) {
	const mostLinks = 40
	for range mostLinks {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		switch info, err := os.Lstat(path); {
		case errors.Is(err, os.ErrNotExist) || err == nil && info.Mode().IsRegular():
			return path, nil
		case err != nil:
			return "", err
		case info.Mode().Type() != os.ModeSymlink:
			return "", errors.New(path + " is not a regular file")
		}
		if path, err = os.Readlink(path); err != nil {
			return "", err
		}
		if !filepath.IsAbs(path) {
			path = dir + "/" + path
		}
	}
	return "", &os.PathError{Op: "open", Path: path, Err: unix.ELOOP}
}
