package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"
)

// validity is the period in which every certificate of a chain is valid.
type validity struct{ from, until time.Time }

func validityOf(chain tls.Certificate) validity {
	v := validity{chain.Leaf.NotBefore, chain.Leaf.NotAfter}
	for _, der := range chain.Certificate[1:] {
		issuer, err := x509.ParseCertificate(der)
		if err != nil {
			continue // A client may accept what Go cannot parse.
		}
		if issuer.NotBefore.After(v.from) {
			v.from = issuer.NotBefore
		}
		if issuer.NotAfter.Before(v.until) {
			v.until = issuer.NotAfter
		}
	}
	return v
}

func (v validity) check(file string, now time.Time) error {
	switch {
	case now.After(v.until):
		return fmt.Errorf("ssl_chain_cert %s: a certificate expired at %s", file, v.until.Format(time.RFC3339))
	case now.Before(v.from):
		return fmt.Errorf("ssl_chain_cert %s: a certificate is not valid until %s", file, v.from.Format(time.RFC3339))
	}
	return nil
}

// Expiry returns the earliest expiry in the chain in use.
func (s *Store) Expiry() time.Time { return s.current.Load().validity.until }

// CheckDates fails if a certificate of the chain in use has expired or is not yet valid.
func (s *Store) CheckDates() error {
	return s.current.Load().validity.check(s.options.ChainFile, time.Now())
}
