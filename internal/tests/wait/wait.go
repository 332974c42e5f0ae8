// Package wait is how a test waits for another thread or process.
package wait

import (
	"runtime"
	"testing"
	"time"
)

// Timeout bounds any wait. It is reached only when a test fails.
const Timeout = time.Minute

// Until polls until a condition that another thread brings about holds.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for tries := 0; !holds(); tries++ {
		switch {
		case time.Now().After(deadline):
			t.Fatalf("gave up waiting until %s", what)
		case tries < 20:
			runtime.Gosched()
		default:
			// The pauses grow, so that a long wait leaves the machine to what it waits for.
			time.Sleep(min(time.Duration(tries)*10*time.Microsecond, 10*time.Millisecond))
		}
	}
}
