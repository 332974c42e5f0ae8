package certs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

// writeChain writes a key, and a certificate for each period.
func writeChain(t *testing.T, path string, periods []validity) {
	public, private, err := ed25519.GenerateKey(nil)
	must.Succeed(t, err)
	content := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(private))})
	for _, period := range periods {
		template := &x509.Certificate{NotBefore: period.from, NotAfter: period.until}
		der := must.Get(x509.CreateCertificate(rand.Reader, template, template, public, private))
		content = append(content, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	must.Succeed(t, os.WriteFile(path, content, 0o600))
}

func TestReloadRefusesAChainOutsideItsDates(t *testing.T) {
	year := func(n int) time.Time { return time.Date(n, 1, 1, 0, 0, 0, 0, time.UTC) }
	past, future := validity{year(2000), year(2001)}, validity{year(2200), year(2300)}
	current, longer := validity{year(2000), year(2200)}, validity{year(2000), year(2300)}
	for name, c := range map[string]struct {
		chain   []validity
		refusal string
	}{
		"expired":                  {[]validity{past}, "expired at 2001-01-01"},
		"not yet valid":            {[]validity{future}, "not valid until 2200-01-01"},
		"an expired issuer":        {[]validity{current, past}, "expired at 2001-01-01"},
		"an issuer not yet valid":  {[]validity{current, future}, "not valid until 2200-01-01"},
		"an issuer that ends last": {[]validity{current, longer}, ""},
		"an issuer that ends soon": {[]validity{longer, current}, ""},
	} {
		options, first, _ := newOptions(t)
		store := must.Get(Load(options))
		writeChain(t, options.ChainFile, c.chain)
		refused, wantExpiry := c.refusal != "", current.until
		if refused {
			wantExpiry = first.Leaf.NotAfter
		}
		for _, err := range []error{store.Reload(), must.Get(Load(options)).CheckDates()} {
			if (err != nil) != refused || !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("%s: error %v, want %q", name, err, c.refusal)
			}
		}
		if store.ReloadFailed() != refused || !store.Expiry().Equal(wantExpiry) {
			t.Errorf("%s: failed %v and expiry %v, want %v and %v", name, store.ReloadFailed(), store.Expiry(), refused, wantExpiry)
		}
	}
}
