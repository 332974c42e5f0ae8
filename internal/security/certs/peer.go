package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/quiver-cache/quiver/internal/config"
)

// ErrNoClientUse says that servers with these settings would refuse each other's certificate.
var ErrNoClientUse = errors.New("the members of a group present ssl_chain_cert to each other as a client's certificate")

// CheckPeer fails if a listener with this security would refuse the certificate that PeerConfig presents.
func (s *Store) CheckPeer(security config.Security) error {
	listener, offered := s.current.Load().configs[security], s.PeerConfig().Certificates
	if listener.ClientAuth < tls.VerifyClientCertIfGiven || len(offered) == 0 {
		return nil
	}
	chain, err := x509.ParseCertificates(bytes.Join(offered[0].Certificate, nil))
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{Roots: listener.ClientCAs, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("%w, so it must allow clientAuth and come from ssl_ca_cert: %w", ErrNoClientUse, err)
	}
	return nil
}

// PeerConfig returns the settings for one connection to another server, which
// goes by these names. It presents this server's certificate, and trusts that
// same certificate, or one that ssl_ca_cert has issued for one of the names.
func (s *Store) PeerConfig(names ...string) *tls.Config {
	own := s.current.Load().configs[config.TLS]
	offered := own.Certificates
	// A peer with these same options asks for a certificate, but could verify none.
	if s.options.ClientAuth == tls.VerifyClientCertIfGiven && s.options.ClientCAFile == "" {
		offered = nil
	}
	return &tls.Config{
		MinVersion: own.MinVersion, CipherSuites: own.CipherSuites, Certificates: offered,
		InsecureSkipVerify: true, // VerifyConnection takes its place.
		VerifyConnection: func(state tls.ConnectionState) error {
			leaf := state.PeerCertificates[0]
			if bytes.Equal(leaf.Raw, own.Certificates[0].Certificate[0]) {
				return nil
			}
			options := x509.VerifyOptions{Roots: own.ClientCAs, Intermediates: x509.NewCertPool()}
			for _, intermediate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(intermediate)
			}
			if _, err := leaf.Verify(options); err != nil {
				return fmt.Errorf("the certificate is neither this server's own nor one of ssl_ca_cert: %w", err)
			}
			for _, name := range names {
				if leaf.VerifyHostname(name) == nil {
					return nil
				}
			}
			return fmt.Errorf("the certificate is for none of %q", names)
		},
	}
}
