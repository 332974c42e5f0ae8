package text

import (
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine/simple"
	"github.com/quiver-cache/quiver/internal/config"
)

// No command has replies this long, so the test supplies them.
func TestHeldRepliesAreBounded(t *testing.T) {
	r := newRig(t, config.Arcus, simple.New)
	line := strings.Repeat("x", 998) + crlf
	for range maxHeldBytes/len(line) + 1 {
		r.joinPipe()
		r.Reply(line)
	}
	r.feed(wireForm("lop create l 0 0 0|"))
	want := "RESPONSE 21\r\n" + strings.Repeat(line, 21) + "PIPE_ERROR memory overflow\r\nCREATED\r\n"
	if string(r.output) != want {
		t.Errorf("got %q", strings.ReplaceAll(string(r.output), line, "<line>"))
	}
	r.close()
}
