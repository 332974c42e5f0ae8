package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// echo answers "gets KEY" with the key as its value.
func echo(commands []string) string {
	key := strings.TrimPrefix(commands[0], "gets ")
	return fmt.Sprintf("VALUE %s 0 %d 1\r\n%s\r\nEND\r\n", key, len(key), key)
}

func TestACancelledCallKeepsItsReplyToItself(t *testing.T) {
	a, arrived, reply := holding(t)
	c := connectTo(t, a)
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := incrLater(ctx, c, "k")
	<-arrived
	cancel()
	_, err := cancelled()
	matches(t, err, context.Canceled, ErrOutcomeUnknown)

	next := incrLater(t.Context(), c, "k")
	reply <- "1"
	reply <- "2"
	increments(t, next, 2)

	_, err = c.Incr(ctx, "k", 1)
	matches(t, err, context.Canceled, ErrNotExecuted)
}

func TestACallCancelledInTheQueueIsNeverSent(t *testing.T) {
	l := listen(t, "127.0.0.1:0") // The handshake waits until it accepts.
	c := connect(t, Config{Servers: []string{l.Addr().String()}, Connections: 1})
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := incrLater(ctx, c, "cancelled")
	awaitCalls(t, c, &scripted{addr: l.Addr().String()}, 1, queued)
	cancel()
	_, err := cancelled()
	matches(t, err, context.Canceled, ErrNotExecuted)

	a := serveOn(t, l, func([]string) string { return "1\r\n" })
	increments(t, incrLater(t.Context(), c, "k"), 1)
	same(t, a.received(), [][]string{{"incr k 1"}})
}

// Connections are cut and closed while in use, so descriptors are reused often.
func TestChurnNeverCrossesReplies(t *testing.T) {
	a := serve(t, func(commands []string) string {
		reply := echo(commands)
		if rand.N(50) == 0 {
			return reply[:rand.N(len(reply))] + hangUp
		}
		return reply
	})
	descriptors := func() int { open, _ := os.ReadDir("/proc/self/fd"); return len(open) }
	matches(t, connectTo(t, a).Ping(t.Context()), nil) // Starts netpoll's poller.
	before := descriptors()
	for round := range 30 {
		c := connect(t, Config{Servers: []string{a.addr}})
		var callers sync.WaitGroup
		for caller := range 16 {
			callers.Go(func() {
				for i := range 30 {
					key := fmt.Sprint(round, "-", caller, "-", i)
					timeout := patience
					if i%2 == 0 {
						timeout = rand.N(time.Millisecond)
					}
					ctx, cancel := context.WithTimeout(t.Context(), timeout)
					item, err := c.Get(ctx, key)
					cancel()
					if err == nil && string(item.Value) != key || errors.Is(err, ErrProtocol) || errors.Is(err, ErrNotFound) {
						t.Errorf("Get(%s) = %q, %v", key, item.Value, err)
					}
				}
				c.Close()
			})
		}
		callers.Wait()
	}
	eventually(t, "every descriptor was closed", func() bool { return descriptors() <= before })
}

func TestCloseEndsCallsInProgress(t *testing.T) {
	a, arrived, _ := holding(t)
	c := connectTo(t, a)
	wait := incrLater(t.Context(), c, "k")
	<-arrived
	c.Close()
	_, err := wait()
	matches(t, err, ErrClosed, ErrOutcomeUnknown)
	matches(t, c.Ping(t.Context()), ErrClosed, ErrNotExecuted)
}

func TestALostConnectionRepeatsAReadOnceAndAWriteNever(t *testing.T) {
	c := connectTo(t, replying(t, hangUp, hangUp, "END", hangUp, hangUp))
	_, err := c.Incr(t.Context(), "k", 1)
	matches(t, err, ErrOutcomeUnknown)
	if node, ok := errors.AsType[*NodeError](err); !ok || node.Addr != c.Owner("k") {
		t.Errorf("the error names no node: %v", err)
	}
	_, err = c.Get(t.Context(), "k")
	matches(t, err, ErrNotFound)
	_, err = c.Get(t.Context(), "k")
	matches(t, err, ErrOutcomeUnknown)
}

func TestASilentNodeTimesOutWithoutADeadline(t *testing.T) {
	a, _, _ := holding(t)
	mute := listen(t, "127.0.0.1:0")
	defer mute.Close()
	big := Item{Key: "k", Value: make([]byte, 8<<20)}
	for _, addr := range []string{a.addr, mute.Addr().String()} {
		c := connect(t, Config{Servers: []string{addr}, Timeout: 100 * time.Millisecond})
		_, err := c.Incr(t.Context(), "k", 1)
		matches(t, err, os.ErrDeadlineExceeded)
		matches(t, c.Set(t.Context(), big), os.ErrDeadlineExceeded)
	}
}

func TestANodeThatStopsReadingDoesNotTrapTheWriter(t *testing.T) {
	a, arrived, _ := holding(t)
	c := connectTo(t, a)
	incrLater(t.Context(), c, "k")
	<-arrived
	blocked := background(func() (int, error) { return 0, c.Set(t.Context(), Item{Key: "k", Value: make([]byte, 16<<20)}) })
	awaitCalls(t, c, a, 2, sent)
	c.Close()
	_, err := blocked()
	matches(t, err, ErrClosed, ErrOutcomeUnknown)
}

func TestANodeThatIsDownFailsFastAndIsRedialled(t *testing.T) {
	a, up := always(t, "1"), serve(t, echo)
	a.locked(func() { a.version = hangUp })
	c := connectTo(t, a, up)
	lost, kept := keysOn(c, a, 1)[0], keysOn(c, up, 1)[0]
	const calls = 200
	for range calls {
		_, err := c.Incr(t.Context(), lost, 1)
		matches(t, err, ErrUnavailable, ErrNotExecuted)
	}
	if ever, _ := a.connections(); ever > calls/4 {
		t.Errorf("%d calls dialled %d times", calls, ever)
	}
	items, err := c.GetMulti(t.Context(), []string{kept, kept, lost})
	same(t, string(items[kept].Value), kept)
	same(t, failedIndices(err), []int{2})

	a.locked(func() { a.version = "VERSION 1.15.0" })
	eventually(t, "it reconnected", func() bool { _, err := c.Incr(t.Context(), lost, 1); return err == nil })
}

func TestOnlyAnErrorThatLeavesDataUnreadEndsTheConnection(t *testing.T) {
	for reply, connections := range map[string]int{
		"CLIENT_ERROR read-only user":                1,
		"SERVER_ERROR out of memory":                 1,
		"CLIENT_ERROR bad command line format,ERROR": 2,
		"ERROR,ERROR": 2,
	} {
		a := replying(t, reply, "1")
		c := connectTo(t, a)
		err := c.Set(t.Context(), Item{Key: "k"})
		if e, ok := errors.AsType[*ServerError](err); !ok || !strings.HasPrefix(reply, e.Reply) {
			t.Errorf("%s: the error is %v", reply, err)
		}
		increments(t, incrLater(t.Context(), c, "k"), 1)
		ever, _ := a.connections()
		same(t, ever, connections)
	}
}

func TestAnotherCommandsReplyIsNeverAccepted(t *testing.T) {
	for _, reply := range []string{"VALUE other 0 1 1,v,END", "STORED", "VALUE k 0 1 1,vv,END", "VALUE k 0 -1 1", strings.Repeat("x", 1<<16)} {
		_, err := connectTo(t, replying(t, reply)).Get(t.Context(), "k")
		matches(t, err, ErrProtocol, ErrOutcomeUnknown)
	}
}

func TestWhatMemcachedWouldMisreadIsNotSentToIt(t *testing.T) {
	for ready, wantInsert := range map[string]error{"ERROR": ErrNotSupported, "READY": nil} {
		a := serve(t, func(commands []string) string {
			return lines(map[string]string{"ready": ready, "lop insert k 0 9|flush_all": "STORED"}[commands[0]])
		})
		a.locked(func() { a.version = "VERSION 1.6.45" })
		c := connectTo(t, a)
		matches(t, c.Set(t.Context(), Item{Key: strings.Repeat("k", 251)}), ErrInvalidKey, ErrNotExecuted)
		matches(t, c.Set(t.Context(), Item{Key: "k", TTL: Sticky}), ErrNotSupported, ErrNotExecuted)
		same(t, a.received(), [][]string{{"ready"}})
		matches(t, c.LopInsert(t.Context(), "k", 0, []byte("flush_all"), nil), wantInsert)
		same(t, len(a.received()) == 2, wantInsert == nil)
	}
}

func TestTLSAndLogin(t *testing.T) {
	// httptest is here only for its certificate.
	web := httptest.NewTLSServer(nil)
	web.Close()
	trusting := &tls.Config{RootCAs: web.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	a := serveOn(t, tls.NewListener(listen(t, "127.0.0.1:0"), &tls.Config{Certificates: web.TLS.Certificates}), func(commands []string) string {
		switch {
		case strings.HasSuffix(commands[0], "|ann open sesame"):
			return "STORED\r\n"
		case strings.HasPrefix(commands[0], "set"):
			return "CLIENT_ERROR authentication failure\r\n"
		}
		return echo(commands)
	})
	a.locked(func() { a.wantsLogin = true })
	get := func(config *tls.Config, password string) error {
		_, err := connect(t, Config{Servers: []string{a.addr}, TLS: config, Username: "ann", Password: password}).Get(t.Context(), "k")
		return err
	}
	matches(t, get(trusting, "open sesame"), nil)
	matches(t, get(trusting, "wrong"), ErrAuth, ErrNotExecuted)
	if err := get(&tls.Config{}, "open sesame"); !errors.As(err, new(*tls.CertificateVerificationError)) {
		t.Errorf("an unknown certificate gave %v", err)
	}
}

func TestAServerThatWantsNoLoginIsSentNoPassword(t *testing.T) {
	a := serve(t, echo)
	_, err := connect(t, Config{Servers: []string{a.addr}, Username: "ann", Password: "secret"}).Get(t.Context(), "k")
	matches(t, err, nil)
	same(t, a.received(), [][]string{{"gets k"}})
}

func TestUnixSocket(t *testing.T) {
	a := serveOn(t, listen(t, filepath.Join(t.TempDir(), "s")), echo)
	_, err := connectTo(t, a).Get(t.Context(), "k")
	matches(t, err, nil)
}

func TestAReleasedSocketLeavesItsDescriptorAlone(t *testing.T) {
	a := serve(t, echo)
	sock, err := dialSocket(a.addr, patience)
	if err != nil {
		t.Fatal(err)
	}
	sock.release()
	matches(t, sock.Close(), net.ErrClosed)
}
