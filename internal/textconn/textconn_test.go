package textconn

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

// serve sends the replies to one client, and returns a function that gives all
// that the client has sent, once it has closed the connection.
func serve(t *testing.T, replies string) (address string, received func() string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	t.Cleanup(func() { listener.Close() })
	input := make(chan []byte, 1)
	go func() {
		defer close(input)
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, replies)
			all, _ := io.ReadAll(conn)
			input <- all
		}
	}()
	return listener.Addr().String(), func() string { return string(<-input) }
}

func TestOnlyAServerThatAsksForALoginGetsThePassword(t *testing.T) {
	const probe, mech, login = "version\r\n", "sasl mech\r\n", "set login 0 0 15\r\nann open sesame\r\n"
	const denied = unauthenticated + "\r\n"
	for _, tc := range []struct{ replies, sent, failure string }{
		{"VERSION 1.6.45\r\n", probe, ""},
		{"VERSION 1.16.0\r\nNOT_SUPPORTED\r\n", probe + mech, ""},
		{"VERSION 0.9.0-E\r\nERROR unknown command\r\n", probe + mech, ""},
		{"VERSION 1.16.0\r\n" + denied, probe + mech, "unauthenticated"},
		{denied + "SASL_MECH PLAIN\r\n", probe + mech, "PLAIN"},
		{denied + "NOT_SUPPORTED\r\n", probe + mech, "NOT_SUPPORTED"},
		{denied + denied + "STORED\r\n", probe + mech + login, ""},
		{denied + denied + "CLIENT_ERROR authentication failure\r\n", probe + mech + login, "authentication failure"},
		{"ERROR Too many open connections\r\n", probe, "Too many"},
		{"CLIENT_ERROR unauthorized\r\n", probe, "unauthorized"},
		{"HTTP/1.1 400 Bad Request\r\n", probe, "HTTP"},
	} {
		address, received := serve(t, tc.replies)
		c, err := Dialer{Timeout: time.Minute, Token: "ann open sesame"}.Dial(t.Context(), address)
		if err == nil {
			c.Close()
		}
		if (err == nil) != (tc.failure == "") || err != nil && (!strings.Contains(err.Error(), tc.failure) || strings.Contains(err.Error(), "sesame")) {
			t.Errorf("%q: error %v, want one with %q", tc.replies, err, tc.failure)
		}
		if got := received(); got != tc.sent {
			t.Errorf("%q: the server received %q, want %q", tc.replies, got, tc.sent)
		}
	}
}

func TestAskReturnsRefusalsAsErrors(t *testing.T) {
	for reply, want := range map[string]string{
		"ERROR\r\n": `"ERROR"`, "ERROR: no\n": "ERROR: no", "SERVER_ERROR busy\r\n": "busy", "ERRORS\r\n": "",
		"CLIENT_ERROR unauthenticated\r\n": "; a hint", strings.Repeat("x", maxLineBytes): "more than 65536 bytes",
	} {
		address, _ := serve(t, reply)
		c, err := Dialer{Timeout: time.Minute, LoginHint: "a hint"}.Dial(t.Context(), address)
		must.Succeed(t, err)
		if _, err := c.Ask("mn"); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: error %v, want one with %q", reply, err, want)
		}
		c.Close()
	}
}

func TestTheTimeoutAndTheContextEndAWait(t *testing.T) {
	address, _ := serve(t, "")
	if _, err := (Dialer{Timeout: 200 * time.Millisecond, Token: "a b"}).Dial(t.Context(), address); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a silent server gave %v", err)
	}
	address, _ = serve(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	c, err := Dialer{Timeout: time.Minute}.Dial(ctx, address)
	cancel()
	if err == nil {
		_, err = c.Line()
	}
	if !errors.Is(err, net.ErrClosed) {
		t.Errorf("the end of the context gave %v", err)
	}
}
