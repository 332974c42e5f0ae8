// Package process makes the server a well-behaved unix process: exit codes,
// limits, identity, signals, the background, and the files that announce it.
package process

import "errors"

// The exit codes, which are memcached's and mostly those of sysexits.h.
const (
	ExitFailure = 1
	ExitUsage   = 64
	ExitNoUser  = 67
	ExitOSError = 71
	// These two are Arcus's.
	ExitFailStop   = 75
	ExitCannotJoin = 76
)

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// WithExitCode marks err with the code that the process should exit with.
func WithExitCode(code int, err error) error {
	return exitError{err, code}
}

// ExitCode returns 0 for nil, the code that err was marked with, or ExitFailure.
func ExitCode(err error) int {
	if err == nil {
		return 0
	}
	if marked, ok := errors.AsType[exitError](err); ok {
		return marked.code
	}
	return ExitFailure
}
