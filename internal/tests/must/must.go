// Package must ends a test at an error that it does not expect.
package must

import "testing"

// Succeed fails the test at once unless err is nil.
func Succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Get returns the result of a call, and panics if that has failed.
func Get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
