package replication

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/textconn"
)

const (
	// maxPeers bounds the connections from other members. They do not count towards -c.
	maxPeers = 32
	// peerTimeout bounds a probe, and the wait for a connection's first message.
	peerTimeout = 2 * time.Second
)

// UseTLS says how to secure a connection to another member. The server has not started.
func (g *Group) UseTLS(settings func(addr, hostname string) *tls.Config) { g.tls = settings }

// dial returns a connection that is ready for frames, and that the end of ctx closes.
func (g *Group) dial(ctx context.Context, to insync.Member) (*textconn.Conn, error) {
	peer := textconn.Dialer{Timeout: time.Minute, LoginHint: "give this node --group-login"}
	if g.tls != nil {
		peer.TLS = g.tls(to.Addr, to.Hostname)
	}
	if g.account != nil {
		peer.Token, peer.Keys = g.account.Token(), &g.loginKeys
	}
	conn, err := peer.Dial(ctx, to.Addr)
	if err != nil {
		return nil, err
	}
	if err := conn.Expect(fmt.Sprint(protocol.PeerCommand, " ", linkVersion), "OK"); err != nil {
		conn.Close()
		return nil, fmt.Errorf("asking to replicate: %w", err)
	}
	return conn, nil
}

// probe asks what has become of a member, and tells the machine if there is an answer.
func (g *Group) probe(msg insync.Message) {
	ctx, cancel := context.WithTimeout(g.life, peerTimeout)
	defer cancel()
	answer, err := g.exchange(ctx, &msg)
	if errors.Is(err, syscall.ECONNREFUSED) || err != nil && sameHostAndPort(msg.To, g.self) {
		answer, err = &envelope{Message: insync.Message{Kind: insync.Refused}}, nil
	}
	if err == nil {
		answer.From, answer.Echo = msg.To, msg.Stamp
		g.call(func(local insync.Local) { g.machine.Step(local, &answer.Message) })
	}
}

// sameHostAndPort recognises a host that has come back under a new IP address, as a pod does.
func sameHostAndPort(a, b insync.Member) bool {
	_, portA, _ := net.SplitHostPort(a.Addr)
	_, portB, _ := net.SplitHostPort(b.Addr)
	return portA == portB && a.Hostname == b.Hostname && a.Hostname != "localhost"
}

func (g *Group) exchange(ctx context.Context, probe *insync.Message) (*envelope, error) {
	conn, err := g.dial(ctx, probe.To)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if _, err := conn.Write(appendMessage(nil, probe, g.hub.Clock())); err != nil {
		return nil, err
	}
	return (&frameReader{source: conn}).nextMessage(insync.Report)
}

// Accept takes over a connection that has asked to replicate. It never waits.
func (g *Group) Accept(conn io.ReadWriteCloser) {
	go func() {
		defer conn.Close()
		defer g.peers.Add(-1)
		if g.peers.Add(1) > maxPeers || !g.enter() {
			return
		}
		defer g.tasks.Done()
		defer context.AfterFunc(g.life, func() { _ = conn.Close() })()

		timeout := time.AfterFunc(peerTimeout, func() { _ = conn.Close() })
		first, err := (&frameReader{source: conn}).nextMessage(insync.Probe, insync.Follow)
		if timeout.Stop() && err == nil {
			g.serve(conn, &first.Message)
		}
	}()
}

// enter counts one more task, unless the group does not run.
func (g *Group) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	running := g.machine != nil && g.life.Err() == nil
	if running {
		g.tasks.Add(1)
	}
	return running
}
