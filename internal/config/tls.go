package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

var verifyModes = map[string]tls.ClientAuthType{
	"0": tls.NoClientCert,
	"1": tls.VerifyClientCertIfGiven,
	"2": tls.RequireAndVerifyClientCert,
	// "Once" differs from 2 only on renegotiation, which crypto/tls never accepts.
	"3": tls.RequireAndVerifyClientCert,
}

var tlsVersions = map[string]uint16{
	"0": tls.VersionTLS10, "1": tls.VersionTLS11, "2": tls.VersionTLS12, "3": tls.VersionTLS13,
	"tlsv1.0": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
}

// opensslSuites are the suites that crypto/tls holds secure, by their OpenSSL names.
var opensslSuites = map[string]uint16{
	"ECDHE-ECDSA-AES128-GCM-SHA256": tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
	"ECDHE-ECDSA-AES256-GCM-SHA384": tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
	"ECDHE-ECDSA-CHACHA20-POLY1305": tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
	"ECDHE-ECDSA-AES128-SHA":        tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA,
	"ECDHE-ECDSA-AES256-SHA":        tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA,
	"ECDHE-RSA-AES128-GCM-SHA256":   tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	"ECDHE-RSA-AES256-GCM-SHA384":   tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	"ECDHE-RSA-CHACHA20-POLY1305":   tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
	"ECDHE-RSA-AES128-SHA":          tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA,
	"ECDHE-RSA-AES256-SHA":          tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA,
}

var (
	// everySuite are OpenSSL's groups that contain all of opensslSuites.
	everySuite = []string{"ALL", "DEFAULT", "HIGH"}
	// noSuite are its groups that contain none, so excluding them changes nothing.
	noSuite = []string{"aNULL", "eNULL", "NULL", "ADH", "DSS", "kRSA", "PSK", "SRP", "MD5", "RC4", "DES", "3DES", "EXP", "EXPORT", "LOW", "MEDIUM"}
)

// cipherSuites reads an OpenSSL cipher list. Offering fewer suites than it allows
// is safe, so unknown names are passed over; an exclusion must be understood.
func cipherSuites(list string) ([]uint16, error) {
	var allowed, excluded []uint16
	for word := range strings.SplitSeq(list, ":") {
		name := strings.TrimLeft(word, "!-")
		id, known := opensslSuites[name]
		switch excludes := name != word || strings.HasPrefix(word, "@SECLEVEL"); {
		case excludes && known:
			excluded = append(excluded, id)
		case excludes && !slices.Contains(noSuite, name):
			return nil, fmt.Errorf("%q is refused: Quiver cannot evaluate it; list the suites by name", word)
		case known:
			allowed = append(allowed, id)
		case slices.Contains(everySuite, word):
			for _, id := range opensslSuites {
				allowed = append(allowed, id)
			}
		}
	}
	allowed = slices.DeleteFunc(allowed, func(id uint16) bool { return slices.Contains(excluded, id) })
	if len(allowed) == 0 {
		return nil, fmt.Errorf("%q is refused: it names no suite that Quiver has, such as ECDHE-RSA-AES128-GCM-SHA256", list)
	}
	slices.Sort(allowed)
	return slices.Compact(allowed), nil
}

// CipherList names CipherSuites as OpenSSL does. It is empty if they are not restricted.
func (o *TLSOptions) CipherList() string {
	var names []string
	for name, id := range opensslSuites {
		if slices.Contains(o.CipherSuites, id) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, ":")
}

func checkKeyFormat(_ *parser, text string) error {
	if text != "1" && !strings.EqualFold(text, "PEM") {
		return fmt.Errorf("%q is refused: Quiver reads only PEM keys", text)
	}
	return nil
}

func (p *parser) finishTLS() error {
	t := &p.Config.TLS
	asks := t.ClientAuth != tls.NoClientCert
	requires := t.ClientAuth == tls.RequireAndVerifyClientCert ||
		slices.ContainsFunc(p.Config.Listeners, func(l Listener) bool { return l.Security == MutualTLS })
	switch {
	case !t.Enabled && (asks || requires || cmp.Or(t.ChainFile, t.KeyFile, t.ClientCAFile) != ""):
		return errors.New("the ssl_ options need -Z; without it connections would not be encrypted")
	case t.Enabled && t.ChainFile == "":
		return errors.New("-Z needs a certificate: add --extended ssl_chain_cert=PATH,ssl_key=PATH")
	case requires && t.ClientCAFile == "":
		return errors.New("requiring client certificates (ssl_verify_mode 2 or 3, or mtls:) needs ssl_ca_cert")
	case asks && t.ClientCAFile == "":
		p.notice("ssl_verify_mode=1 without ssl_ca_cert serves clients that bring no certificate, and refuses any that brings one")
	}
	t.KeyFile = cmp.Or(t.KeyFile, t.ChainFile)
	return nil
}
