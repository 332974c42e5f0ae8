package auth

import (
	"os"
	"syscall"
)

// Watcher notices edits of a file. It polls, which also works for a file that is
// replaced by a rename, by a change of a link above it, or from another machine.
// It belongs to one goroutine.
type Watcher struct {
	path string
	// reported is the version that the caller has read, and seen that of the last poll.
	reported, seen fileVersion
}

// fileVersion is zero for a file that is missing, or is not a regular one: a
// pipe can be read only once.
type fileVersion struct {
	inode             uint64
	size              int64
	modified, changed syscall.Timespec
}

func versionOf(path string) fileVersion {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return fileVersion{}
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fileVersion{stat.Ino, stat.Size, stat.Mtim, stat.Ctim}
}

// Watch begins to watch a file. Call it before the first read, so that no edit is missed.
func Watch(path string) *Watcher {
	version := versionOf(path)
	return &Watcher{path, version, version}
}

// Edited reports each new version of the file once, when it has stayed the same
// since the last call. A file that is still being written could hold half a password.
func (w *Watcher) Edited() bool {
	version := versionOf(w.path)
	settled := version == w.seen
	w.seen = version
	if !settled || version == w.reported || version == (fileVersion{}) {
		return false
	}
	w.reported = version
	return true
}
