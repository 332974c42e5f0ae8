//go:build integration

package zktest

import (
	"testing"
)

func TestZnodesSurviveARestart(t *testing.T) {
	s := Start(t)
	conn := s.Connect()
	Create(t, conn, "/a/b/c", "/a/b")
	conn.Close()
	s.Stop()
	if s.serving() {
		t.Fatal("a stopped server answered")
	}
	s.Restart()
	if ok, _, err := s.Connect().Exists("/a/b/c"); !ok {
		t.Fatalf("the znode is gone: %v", err)
	}

	p := NewProxy(t, s.Addr)
	through := Server{Addr: p.Addr}
	p.Cut()
	if through.serving() {
		t.Error("a cut proxy forwarded")
	}
	p.Restore()
	if !through.serving() {
		t.Error("a restored proxy did not forward")
	}
}
