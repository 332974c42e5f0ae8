package enginetest

import (
	"fmt"
	"strings"
	"testing"
)

// history remembers the latest operations of a random test. They are put into
// words only if the test fails.
type history struct {
	recent [30]func() string
	count  int
}

func newHistory(t *testing.T, seed uint64) *history {
	h := new(history)
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		var lines strings.Builder
		for i := max(h.count-len(h.recent), 0); i < h.count; i++ {
			fmt.Fprintf(&lines, "\n%7d %s", i, h.recent[i%len(h.recent)]())
		}
		t.Logf("seed %d; the latest operations were:%s", seed, lines.String())
	})
	return h
}

func (h *history) note(describe func() string) {
	h.recent[h.count%len(h.recent)] = describe
	h.count++
}

func (h *history) notef(format string, args ...any) {
	h.note(func() string { return fmt.Sprintf(format, args...) })
}
