package process

import (
	"errors"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// raise lifts a limit to want, or as near as the process may, and returns the limit in force.
func raise(resource int, want uint64) uint64 {
	var limit unix.Rlimit
	if unix.Getrlimit(resource, &limit) != nil || limit.Cur >= want {
		return limit.Cur
	}
	for _, try := range []unix.Rlimit{{Cur: want, Max: max(want, limit.Max)}, {Cur: limit.Max, Max: limit.Max}} {
		if unix.Setrlimit(resource, &try) == nil {
			return try.Cur
		}
	}
	return limit.Cur
}

// RaiseDescriptorLimit tries to allow want open descriptors, and returns how many are allowed.
func RaiseDescriptorLimit(want uint64) uint64 {
	return raise(unix.RLIMIT_NOFILE, want)
}

// RaiseCoreLimit allows core files as large as possible, and makes a crash leave one.
func RaiseCoreLimit() error {
	if raise(unix.RLIMIT_CORE, unix.RLIM_INFINITY) == 0 {
		return WithExitCode(ExitOSError, errors.New("-r: the hard limit on core files is 0"))
	}
	debug.SetTraceback("crash")
	return nil
}

// StayDumpable restores the right to dump core, which a change of user takes away.
func StayDumpable() error {
	return unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)
}

// RaiseLockLimit prepares for LockMemory while the process may still be root.
func RaiseLockLimit() {
	raise(unix.RLIMIT_MEMLOCK, unix.RLIM_INFINITY)
}

// LockMemory keeps pages out of swap from their first use, so the engine's
// untouched reservation stays unbacked. Call it once the engine has reserved.
func LockMemory() error {
	flags := unix.MCL_CURRENT | unix.MCL_ONFAULT
	// Under a finite limit, locking later mappings could make one of the Go
	// runtime's fail, which is fatal.
	if raise(unix.RLIMIT_MEMLOCK, 0) == unix.RLIM_INFINITY {
		flags |= unix.MCL_FUTURE
	}
	return unix.Mlockall(flags)
}
