package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachRoundOfFailuresEndsInOnePause(t *testing.T) {
	l := newLink(newEnsemble([]string{"a", "b", "c"}), time.Second)
	round := func(wantPause bool) {
		t.Helper()
		seen := map[string]bool{}
		for i := range 3 {
			server, pause := l.Next()
			if seen[server] = true; pause != (wantPause && i == 0) {
				t.Errorf("try %d: pause is %v", i, pause)
			}
		}
		if len(seen) != 3 {
			t.Errorf("tried only %v", seen)
		}
	}
	round(false)
	round(true)
	l.Connected()
	round(false)
}

func greeting(millis uint32) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0, 0, 0, 36, 0, 0, 0, 0}, millis), make([]byte, 28)...)
}

// greet returns what the library reads from a server that sends answer and then hangs.
func greet(answer []byte) (*link, []byte, error) {
	l := newLink(newEnsemble([]string{"a"}), 30*time.Second)
	near, far := net.Pipe()
	defer near.Close()
	go func() { _, _ = far.Write(answer) }()
	read := make([]byte, max(len(answer), 1))
	_, err := io.ReadFull(&greeted{Conn: near, link: l}, read)
	return l, read, err
}

func TestTheHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for millis, want := range map[uint32]time.Duration{4000: 4 * time.Second, 0: 30 * time.Second} {
			if l, read, err := greet(greeting(millis)); err != nil || l.timeout() != want || !bytes.Equal(read, greeting(millis)) {
				t.Errorf("granted %d: timeout %v, passed on %x, error %v", millis, l.timeout(), read, err)
			}
		}
		for _, answer := range []string{"", "ERROR\r\n", "HTTP/1.1 400 Bad Request\r\n", string(greeting(1)[:20])} {
			start := time.Now()
			if _, _, err := greet([]byte(answer)); err == nil || time.Since(start) > 5*time.Second {
				t.Errorf("%q: error %v after %v", answer, err, time.Since(start))
			}
		}
	})
}

func TestAClosedLinkDialsNoMore(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	l := newLink(newEnsemble([]string{listener.Addr().String()}), time.Minute)
	conn, err := l.dial("tcp", listener.Addr().String(), time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	l.close()
	_, writeErr := conn.Write([]byte{0})
	if _, err := l.dial("tcp", listener.Addr().String(), time.Minute); !errors.Is(err, net.ErrClosed) || !errors.Is(writeErr, net.ErrClosed) {
		t.Errorf("dial: %v; write: %v", err, writeErr)
	}
}
