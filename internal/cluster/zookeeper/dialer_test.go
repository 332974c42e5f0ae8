package zookeeper

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

// answer grants a session with a timeout, or says with 0 that it has expired.
func answer(millis uint32) []byte {
	head := binary.BigEndian.AppendUint32([]byte{0, 0, 0, 36, 0, 0, 0, 0}, millis)
	return append(binary.BigEndian.AppendUint64(head, uint64(millis)), make([]byte, 20)...)
}

// fake sends each client a reply, and then hangs.
type fake struct {
	addr, port string
	reply      atomic.Pointer[[]byte]
	conns      chan net.Conn
}

func startFake(t *testing.T, reply []byte) *fake {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	t.Cleanup(func() { listener.Close() })
	f := &fake{addr: listener.Addr().String(), conns: make(chan net.Conn, 100)}
	_, f.port, _ = net.SplitHostPort(f.addr)
	f.reply.Store(&reply)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			context.AfterFunc(t.Context(), func() { conn.Close() })
			f.conns <- conn
			_, _ = conn.Write(*f.reply.Load())
		}
	}()
	return f
}

// fakeDNS knows a few names. The fakes do not listen on 127.0.0.2 and 127.0.0.3.
func fakeDNS(ctx context.Context, host string) ([]string, error) {
	switch host {
	case "one":
		return []string{"127.0.0.1"}, nil
	case "three":
		return []string{"127.0.0.2", "127.0.0.1", "127.0.0.3"}, nil
	case "slow":
		time.Sleep(lookupWait * 3 / 2)
		return []string{"127.0.0.1"}, nil
	case "silent":
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
}

func connectTo(t *testing.T, cfg Config, lookup func(context.Context, string) ([]string, error)) (*Session, error) {
	cfg.SessionTimeout = time.Second
	d := newDialer(cfg.Servers, cfg.SessionTimeout)
	d.lookup = lookup
	s, err := connect(t.Context(), cfg, d)
	if err == nil {
		t.Cleanup(s.Close)
	}
	return s, err
}

func TestOneRoundFindsTheServerThatWorks(t *testing.T) {
	good, hung, other := startFake(t, answer(60000)), startFake(t, nil), startFake(t, []byte("HTTP/1.1 400 Bad Request\r\n"))
	for name, servers := range map[string][]string{
		"a name does not resolve":  {"missing", "one:" + good.port},
		"a lookup hangs":           {"silent", "one:" + good.port},
		"a lookup is slow":         {"missing", "slow:" + good.port},
		"a name has more to offer": {"three:" + good.port},
		"servers hang or babble":   {hung.addr, other.addr, "slow:" + good.port},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if s, err := connectTo(t, Config{Servers: servers}, fakeDNS); err != nil || s.Timeout() != time.Minute {
				t.Errorf("error %v, or not the timeout that was granted", err)
			}
		})
	}
}

func TestAFailureToConnectNamesItsCause(t *testing.T) {
	for server, want := range map[string]string{"missing": "no such host", startFake(t, nil).addr: "handshake with"} {
		if _, err := connectTo(t, Config{Servers: []string{server}}, fakeDNS); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want one with %q", server, err, want)
		}
	}
}

func TestASessionOutlastsDNSButNotItsExpiry(t *testing.T) {
	server, states := startFake(t, answer(60000)), make(chan zk.State, 10)
	var dnsDown atomic.Bool
	s, err := connectTo(t, Config{Servers: []string{"one:" + server.port}, OnState: func(state zk.State, _ string, _ time.Duration) { states <- state }},
		func(ctx context.Context, host string) ([]string, error) {
			if dnsDown.Swap(true) {
				return nil, &net.DNSError{Err: "server misbehaving", IsTemporary: true}
			}
			return fakeDNS(ctx, host)
		})
	must.Succeed(t, err)
	expect := func(want ...zk.State) {
		t.Helper()
		for _, state := range want {
			select {
			case got := <-states:
				if got != state {
					t.Fatalf("got %v, want %v", got, state)
				}
			case <-time.After(30 * time.Second):
				t.Fatalf("no %v", state)
			}
		}
	}
	expect(zk.StateHasSession)
	for range 2 {
		(<-server.conns).Close()
		expect(zk.StateDisconnected, zk.StateHasSession)
	}
	server.reply.Store(new(answer(0)))
	(<-server.conns).Close()
	expect(zk.StateDisconnected, zk.StateExpired)
	if _, err := s.dialer.dial("tcp", "", time.Minute); !s.Expired() || !errors.Is(err, net.ErrClosed) {
		t.Errorf("after the expiry, dialling gave %v", err)
	}
}

func TestARoundTriesEachAddressOnceAndEndsInAPause(t *testing.T) {
	servers := []string{startFake(t, nil).addr, startFake(t, nil).addr, startFake(t, nil).addr}
	d := newDialer(servers, time.Minute)
	defer d.close()
	try := func() (address string) {
		if _, pause := d.Next(); pause {
			return "pause"
		}
		conn, err := d.dial("tcp", "", time.Minute)
		if err != nil {
			return "failure"
		}
		defer conn.Close()
		return conn.RemoteAddr().String()
	}
	for range 10 {
		lost := try()
		d.Connected()
		if a, b, c := try(), try(), try(); a == lost || a == b || b == c || a == c || try() != "failure" || try() != "pause" {
			t.Fatalf("after losing %s it tried %s, %s and %s", lost, a, b, c)
		}
	}
}

// handshake returns what the library reads from a server that sends a reply and then hangs.
func handshake(reply []byte) (*dialer, []byte, error) {
	d := newDialer(nil, 30*time.Second)
	near, far := net.Pipe()
	defer near.Close()
	go func() { _, _ = far.Write(reply) }()
	read := make([]byte, max(len(reply), 1))
	_, err := io.ReadFull(&handshakeConn{Conn: near, dialer: d}, read)
	return d, read, err
}

func TestTheHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for millis, want := range map[uint32]time.Duration{4000: 4 * time.Second, 0: 30 * time.Second} {
			if d, read, err := handshake(answer(millis)); err != nil || d.sessionTimeout() != want || !bytes.Equal(read, answer(millis)) {
				t.Errorf("granted %d: timeout %v, passed on %x, error %v", millis, d.sessionTimeout(), read, err)
			}
		}
		for _, reply := range []string{"", "ERROR\r\n", "HTTP/1.1 400 Bad Request\r\n", string(answer(1)[:20])} {
			start := time.Now()
			if _, _, err := handshake([]byte(reply)); err == nil || time.Since(start) > 5*time.Second {
				t.Errorf("%q: error %v after %v", reply, err, time.Since(start))
			}
		}
	})
}
