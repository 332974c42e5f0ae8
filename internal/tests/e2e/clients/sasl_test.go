//go:build integration

package clients

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// logInWithGSASL carries the messages of GNU SASL's client, which are lines of
// base64, to a server and back. It returns the reply that ends the exchange.
func logInWithGSASL(t *testing.T, c *texttest.Conn, user, password string) string {
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	gsasl := exec.CommandContext(ctx, "gsasl", "--client", "--quiet", "--no-cb", "-m", "SCRAM-SHA-256", "-a", user, "-p", password)
	input, output := must.Get(gsasl.StdinPipe()), bufio.NewScanner(must.Get(gsasl.StdoutPipe()))
	must.Succeed(t, gsasl.Start())
	defer func() {
		cancel()
		_ = gsasl.Wait()
	}()
	output.Scan()
	// It writes its last, empty message only if the server's signature is good.
	for command := "sasl auth " + output.Text(); output.Scan(); command = "sasl auth" {
		message := must.Get(base64.StdEncoding.DecodeString(output.Text()))
		reply := must.Get(c.Exchange(fmt.Sprintf("%s %d\r\n%s", command, len(message), message)))
		if !strings.HasPrefix(reply, "SASL_CONTINUE ") {
			return reply
		}
		must.Get(fmt.Fprintln(input, base64.StdEncoding.EncodeToString([]byte(must.Get(c.Conn.Line())))))
	}
	return "gsasl gave up"
}

func TestGNUSASL(t *testing.T) {
	users := quivertest.File(t, "ann:old\nann:open sesame\n[read-only]\nb,o=b:pässword\n")
	for _, dialect := range []string{"memcached", "arcus"} {
		s := quivertest.Start(t, "--dialect", dialect, "--auth-file", users)
		for _, tc := range []struct{ user, password, outcome, deletion string }{
			{"ann", "open sesame", "SASL_OK", "NOT_FOUND"},
			{"b,o=b", "pässword", "SASL_OK", "CLIENT_ERROR permission denied"},
			{"ann", "wrong", "AUTH_ERROR authentication failure", "CLIENT_ERROR unauthenticated"},
			{"nobody", "old", "AUTH_ERROR authentication failure", "CLIENT_ERROR unauthenticated"},
		} {
			c := texttest.Dial(t, s.Addr)
			outcome := logInWithGSASL(t, c, tc.user, tc.password)
			if deletion := must.Get(c.Exchange("delete k")); outcome != tc.outcome || deletion != tc.deletion {
				t.Errorf("%s dialect, %+v: %q, then %q", dialect, tc, outcome, deletion)
			}
		}
	}
}
