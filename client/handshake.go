package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/quiver-cache/quiver/internal/textconn"
)

// features are what a request needs and only some servers have. A request is
// never sent to a server that lacks one, since a server that rejects a command
// line goes on to execute the value behind it as commands.
type features uint8

const (
	arcusCommands features = 1 << iota
	longKeys
	stickyItems
)

// lacks explains the first of needs that f does not have, or returns nil.
func (f features) lacks(needs features) error {
	switch missing := needs &^ f; {
	case missing&arcusCommands != 0:
		return fmt.Errorf("%w: it lacks the Arcus commands", ErrNotSupported)
	case missing&longKeys != 0:
		return fmt.Errorf("%w: this server allows %d bytes", ErrInvalidKey, maxShortKeyBytes)
	case missing&stickyItems != 0:
		return fmt.Errorf("%w: sticky items need the Arcus dialect", ErrNotSupported)
	}
	return nil
}

// A stream is a connection that is ready for commands.
type stream struct {
	in       *reader
	out      io.Writer
	features features
}

// handshake secures sock, logs in and learns what the server can do.
func handshake(sock *socket, addr string, cfg *Config, keys *textconn.KeyCache) (*stream, error) {
	var transport net.Conn = sock
	if cfg.TLS != nil {
		config := cfg.TLS.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(addr)
		}
		transport = tls.Client(sock, config)
	}
	s := &stream{in: newReader(transport), out: transport}
	if cfg.Username != "" {
		if err := s.login(cfg.Username+" "+cfg.Password, keys); err != nil {
			return nil, err
		}
	}
	return s, s.identify()
}

func (s *stream) ask(request string) (string, error) {
	if _, err := io.WriteString(s.out, request+"\r\n"); err != nil {
		return "", err
	}
	return s.line()
}

func (s *stream) line() (string, error) {
	reply := string(s.in.line())
	return reply, s.in.err
}

func (s *stream) login(token string, keys *textconn.KeyCache) error {
	err := textconn.Login{Token: token, Keys: keys, Exchange: s.ask, Line: s.line}.Run()
	if refusal, ok := errors.AsType[*textconn.ReplyError](err); ok {
		return fmt.Errorf("%w: %w", ErrAuth, &ServerError{refusal.Reply})
	}
	if errors.Is(err, textconn.ErrUntrusted) {
		return fmt.Errorf("%w: %w", ErrAuth, err)
	}
	return err
}

func (s *stream) identify() error {
	reply, err := s.greet("version")
	if err != nil {
		return err
	}
	version, ok := strings.CutPrefix(reply, "VERSION ")
	if !ok {
		return fmt.Errorf("%w: %.80q in answer to version", ErrProtocol, reply)
	}
	if isArcusVersion(version) {
		s.features = arcusCommands | longKeys | stickyItems
		return nil
	}
	// In memcached's dialect Quiver gives memcached's version, but knows "ready".
	reply, err = s.greet("ready")
	if reply == "READY" || reply == "NOT_READY" {
		s.features = arcusCommands
	}
	return err
}

// greet asks something that fails only for want of a login.
func (s *stream) greet(request string) (string, error) {
	reply, err := s.ask(request)
	if strings.HasPrefix(reply, "CLIENT_ERROR") {
		return "", fmt.Errorf("%w: %w", ErrAuth, &ServerError{reply})
	}
	return reply, err
}

// isArcusVersion tells Arcus 1.11 and later, and its replicating edition, which
// counts from 0.7 and adds "-E", from memcached 1.6 and earlier.
func isArcusVersion(version string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // What does not parse is not Arcus.
	return major == 1 && minor >= 11 || strings.Contains(version, "-E")
}
