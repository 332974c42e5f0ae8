// Package peer is how the nodes of a cluster reach each other, and know each other from clients.
//
// A node connects to another's published address, with TLS if its own listener there
// has it, and sends one line. The answer is OK, or an error and the end of the connection.
//
//	\xF0 <version> <purpose> <proof>\r\n
//
// The proof takes the cluster's secret, which is in ZooKeeper, and if there are logins
// one with the full role as well. It gives away neither.
package peer

import (
	"context"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/security/certs"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// Access is a node's side of both. It is safe for concurrent use once the server runs.
type Access struct {
	config *config.Config
	// Each of these is nil if the server does without it.
	certs   *certs.Store
	users   *auth.Users
	account *auth.Account

	security  config.Security
	secret    atomic.Pointer[string]
	acceptors map[string]func(io.ReadWriteCloser)
}

// New returns the access of a node that publishes an address. It admits nobody until SetSecret.
func New(cfg *config.Config, published string, store *certs.Store, users *auth.Users, account *auth.Account) *Access {
	a := &Access{config: cfg, certs: store, users: users, account: account, acceptors: map[string]func(io.ReadWriteCloser){}}
	a.security = a.listenerSecurity(published)
	a.SetSecret("")
	return a
}

// listenerSecurity returns how the node's published listener is secured. Nodes reach
// each other in the same way, so that nothing written to ZooKeeper can turn TLS off.
func (a *Access) listenerSecurity(published string) config.Security {
	_, port, _ := net.SplitHostPort(published)
	listeners := slices.DeleteFunc(slices.Clone(a.config.Listeners), func(l config.Listener) bool {
		_, own, _ := net.SplitHostPort(l.Address)
		return l.Network != "tcp" || own != port
	})
	if i := slices.IndexFunc(listeners, func(l config.Listener) bool { return l.Security != config.Plain }); i >= 0 {
		return listeners[i].Security
	}
	if len(listeners) > 0 || a.certs == nil {
		return config.Plain
	}
	return config.TLS
}

// CheckCertificate fails if nodes with this server's settings would refuse each other.
func (a *Access) CheckCertificate() error {
	if a.security == config.Plain {
		return nil
	}
	return a.certs.CheckPeer(a.security)
}

// TLS returns the settings for a connection to a node, or nil for a plain one.
func (a *Access) TLS(addr, hostname string) *tls.Config {
	if a.security == config.Plain {
		return nil
	}
	ip, _, _ := net.SplitHostPort(addr)
	return a.certs.PeerConfig(ip, hostname)
}

// SetSecret replaces the cluster's secret.
func (a *Access) SetSecret(secret string) { a.secret.Store(&secret) }

// Handle has accept take over each connection that comes for a purpose. It must not wait.
// No worker may be running yet.
func (a *Access) Handle(purpose string, accept func(io.ReadWriteCloser)) {
	a.acceptors[purpose] = accept
}

// Acceptor implements [protocol.Peers].
func (a *Access) Acceptor(purpose string) func(io.ReadWriteCloser) { return a.acceptors[purpose] }

// Starting implements [protocol.Peers].
func (a *Access) Starting() bool { return *a.secret.Load() == "" }

// Admits implements [protocol.Peers].
func (a *Access) Admits(proof []byte) bool {
	secret := *a.secret.Load()
	raw, err := hex.DecodeString(string(proof))
	return err == nil && secret != "" && auth.VerifyProof(a.users, secret, raw)
}

// Greet opens the exchange on a new connection.
func (a *Access) Greet(conn *textconn.Conn, purpose string) error {
	proof := auth.Proof(a.users, a.account, *a.secret.Load())
	return conn.Expect(fmt.Sprintf("%s %d %s %x", []byte{protocol.PeerMagic}, protocol.PeerVersion, purpose, proof), "OK")
}

// Dial returns a connection that another node has accepted for a purpose, and that the end
// of ctx closes. The timeout limits connecting, and then each read and write.
func (a *Access) Dial(ctx context.Context, addr, hostname, purpose string, timeout time.Duration) (*textconn.Conn, error) {
	conn, err := textconn.Dialer{Timeout: timeout, TLS: a.TLS(addr, hostname)}.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	if err := a.Greet(conn, purpose); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
