// Package textconn is the blocking client of the text protocol, with which
// quiverctl, a server's peers and tests dial a server, log in and ask.
//
// A password is sent only to a server that has asked for a login and lacks SCRAM; see [Login].
package textconn

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"time"
)

// A Dialer says how to reach servers.
type Dialer struct {
	// Timeout limits connecting, and then each read and write. It must be positive.
	Timeout time.Duration
	// TLS is nil for a plain connection.
	TLS *tls.Config
	// Token is a user, a space and a password, or empty for no login.
	Token string
	// Keys, unless nil, saves the next login the work of deriving SCRAM's keys.
	Keys *KeyCache
	// LoginHint is added to an error that comes of not having logged in.
	LoginHint string
}

// Dial connects to a host:port, or to a unix socket if the address has a slash.
// The end of ctx closes the connection.
func (d Dialer) Dial(ctx context.Context, address string) (*Conn, error) {
	socket, err := d.open(ctx, address)
	if err != nil {
		return nil, err
	}
	c := New(socket, d.Timeout)
	c.Addr, c.loginHint = address, d.LoginHint
	c.release = context.AfterFunc(ctx, func() { _ = socket.Close() })
	if d.Token != "" {
		login := Login{Token: d.Token, Keys: d.Keys, Exchange: c.Exchange, Line: c.Line}
		if err := login.Run(); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

func (d Dialer) open(ctx context.Context, address string) (net.Conn, error) {
	network := "tcp"
	if strings.Contains(address, "/") {
		network = "unix"
	}
	plain := &net.Dialer{Timeout: d.Timeout}
	if d.TLS == nil {
		return plain.DialContext(ctx, network, address)
	}
	socket, err := (&tls.Dialer{NetDialer: plain, Config: d.TLS}).DialContext(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("connecting with TLS: %w", err)
	}
	return socket, nil
}
