// Package ctl does the work of quiverctl: it asks a server in the text protocol,
// and writes the answer for a person or as JSON.
//
// Whatever a server sends is untrusted. It reaches a terminal only through [Text].
package ctl

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/textconn"
)

const defaultPort = "11211"

// DefaultServer is where a server without flags listens.
const DefaultServer = "127.0.0.1:" + defaultPort

// Options say how to reach a server.
type Options struct {
	// Server is a host with an optional port, or a path with a slash in it.
	Server string
	// Timeout is how long a server may stay silent when it is due to answer.
	Timeout time.Duration

	// TLS is implied by any of the four settings after it.
	TLS                       bool
	CAFile, CertFile, KeyFile string
	ServerName                string

	User string
	// PasswordFile, if set, outranks Password.
	PasswordFile, Password string
}

// Dial connects to o.Server. The end of ctx closes the connection.
func (o *Options) Dial(ctx context.Context) (*textconn.Conn, error) {
	return o.DialServer(ctx, o.Server)
}

// DialServer is Dial for another server with the same settings.
func (o *Options) DialServer(ctx context.Context, server string) (*textconn.Conn, error) {
	if o.Timeout <= 0 {
		return nil, errors.New("--timeout must be positive")
	}
	token, err := o.loginToken()
	if err != nil {
		return nil, err
	}
	config, err := o.tlsConfig()
	if err != nil {
		return nil, err
	}
	dialer := textconn.Dialer{Timeout: o.Timeout, TLS: config, Token: token, LoginHint: "log in with --user"}
	c, err := dialer.Dial(ctx, withPort(server))
	if _, refused := errors.AsType[*textconn.ReplyError](err); refused && auth.IsPadded(o.Password) {
		err = fmt.Errorf("%w; %s", err, auth.Padded)
	}
	return c, err
}

// withPort adds the default port to a host that has none.
func withPort(server string) string {
	if _, _, err := net.SplitHostPort(server); err == nil || strings.Contains(server, "/") {
		return server
	}
	return net.JoinHostPort(strings.Trim(server, "[]"), defaultPort)
}

// tlsConfig returns nil for a plain connection.
func (o *Options) tlsConfig() (*tls.Config, error) {
	if !o.TLS && o.CAFile+o.CertFile+o.KeyFile+o.ServerName == "" {
		return nil, nil
	}
	config := &tls.Config{ServerName: o.ServerName}
	if o.CAFile != "" {
		authorities, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", o.CAFile)
		}
	}
	if o.CertFile+o.KeyFile != "" {
		if o.CertFile == "" || o.KeyFile == "" {
			return nil, errors.New("--tls-cert and --tls-key go together")
		}
		pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// loginToken returns the value of the set that logs in, or nothing without a user.
// It keeps the password, since the file may be a pipe that can be read only once.
func (o *Options) loginToken() (string, error) {
	if o.PasswordFile != "" {
		content, err := os.ReadFile(o.PasswordFile)
		if err == nil {
			err = auth.CheckEncoding(string(content))
		}
		if err != nil {
			return "", fmt.Errorf("--password-file: %w", err)
		}
		o.Password, o.PasswordFile = auth.WithoutBlankLines(string(content)), ""
	}
	switch {
	case o.User == "" && o.Password == "":
		return "", nil
	case o.User == "":
		return "", errors.New("a password needs --user")
	case o.Password == "":
		return "", errors.New("--user needs a password, in --password-file or QUIVERCTL_PASSWORD")
	case strings.ContainsAny(o.User, " \r\n") || strings.ContainsAny(o.Password, "\r\n"):
		return "", errors.New("the user must be one word, and the password one line")
	}
	return o.User + " " + o.Password, nil
}
