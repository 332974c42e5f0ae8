// Package certs holds a server's TLS certificates and replaces them while it runs.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
)

// Store is safe for concurrent use.
type Store struct {
	options config.TLSOptions
	// fronts are what callers hold. They defer each handshake to current, and own
	// the session ticket keys, so a session cannot move to a stricter listener.
	fronts  map[config.Security]*tls.Config
	current atomic.Pointer[generation]
	// reloading keeps an older read of the files from replacing a newer one.
	reloading    sync.Mutex
	reloadFailed atomic.Bool
}

// generation is one reading of the files, and never changes.
type generation struct {
	configs  map[config.Security]*tls.Config
	validity validity
	loadedAt time.Time
}

// Load reads the files that options names. It accepts a chain whatever its dates,
// since there is no earlier one to keep and some clients do not verify it.
func Load(options config.TLSOptions) (*Store, error) {
	s := &Store{options: options, fronts: map[config.Security]*tls.Config{}}
	first, err := s.read()
	if err != nil {
		return nil, err
	}
	s.current.Store(first)
	for security := range first.configs {
		s.fronts[security] = &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
				return s.current.Load().configs[security], nil
			},
		}
	}
	return s, nil
}

// Config returns the settings for tls.Server on a listener, or nil for a plain
// one. The result may be kept: it follows every Reload.
func (s *Store) Config(security config.Security) *tls.Config {
	return s.fronts[security]
}

// LastRefresh returns when the files were last read successfully.
func (s *Store) LastRefresh() time.Time {
	return s.current.Load().loadedAt
}

// ReloadFailed reports whether the last Reload returned an error.
func (s *Store) ReloadFailed() bool { return s.reloadFailed.Load() }

// Reload reads the files again, for the handshakes that follow. It refuses a chain
// that has expired or is not yet valid. After an error the earlier certificates
// stay in use. It waits for the disk.
func (s *Store) Reload() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	next, err := s.read()
	if err == nil {
		err = next.validity.check(s.options.ChainFile, next.loadedAt)
	}
	if err == nil {
		s.current.Store(next)
	}
	s.reloadFailed.Store(err != nil)
	return err
}

func (s *Store) read() (*generation, error) {
	certificate, err := loadKeyPair(s.options.ChainFile, s.options.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("ssl_chain_cert %s with ssl_key %s: %w", s.options.ChainFile, s.options.KeyFile, err)
	}
	authorities, err := loadAuthorities(s.options.ClientCAFile)
	if err != nil {
		return nil, err
	}
	verifying := func(clientAuth tls.ClientAuthType) *tls.Config {
		return &tls.Config{
			Certificates:           []tls.Certificate{certificate},
			ClientAuth:             clientAuth,
			ClientCAs:              authorities,
			MinVersion:             s.options.MinVersion,
			CipherSuites:           s.options.CipherSuites,
			SessionTicketsDisabled: !s.options.SessionCache,
		}
	}
	return &generation{
		validity: validityOf(certificate),
		loadedAt: time.Now(),
		configs: map[config.Security]*tls.Config{
			config.TLS:       verifying(s.options.ClientAuth),
			config.BasicTLS:  verifying(tls.NoClientCert),
			config.MutualTLS: verifying(tls.RequireAndVerifyClientCert),
		},
	}, nil
}

// readPEM drops a byte order mark, which would hide the first block of the file.
func readPEM(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	return bytes.TrimPrefix(content, []byte("\ufeff")), err
}

func loadKeyPair(chainFile, keyFile string) (tls.Certificate, error) {
	chain, err := readPEM(chainFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
}

// loadAuthorities never returns a nil pool, which would trust the system's roots.
func loadAuthorities(path string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if path == "" {
		return pool, nil
	}
	content, err := readPEM(path)
	if err != nil {
		return nil, fmt.Errorf("ssl_ca_cert: %w", err)
	}
	if !pool.AppendCertsFromPEM(content) {
		return nil, fmt.Errorf("ssl_ca_cert %s: no PEM certificate in the file", path)
	}
	return pool, nil
}
