package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

// writeCertificate puts a certificate and its key in the file "chain".
func (q *instance) writeCertificate(expiryYear int) (metric string) {
	public, private, err := ed25519.GenerateKey(nil)
	must.Succeed(q.t, err)
	template := &x509.Certificate{NotAfter: time.Date(expiryYear, 1, 1, 0, 0, 0, 0, time.UTC)}
	must.Succeed(q.t, os.WriteFile(q.path("chain"), append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must.Get(x509.CreateCertificate(rand.Reader, template, template, public, private))}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(private))})...), 0o600))
	return fmt.Sprint("quiver_certificate_expiry_timestamp_seconds ", float64(template.NotAfter.Unix()))
}

func awaitMetric(t *testing.T, addr, line string) {
	t.Helper()
	wait.Until(t, "the metrics have "+line, func() bool {
		_, page := get(t, addr, "/metrics")
		return strings.Contains(page, "\n"+line+"\n")
	})
}

func TestAnExpiredCertificateStartsWithAWarningButIsNotReloaded(t *testing.T) {
	const failed = `quiver_last_reload_failed{secret="certificates"} `
	q := prepare(t, "-p", "-1", "-l", "notls:127.0.0.1", "-Z", "-o", "ssl_chain_cert=chain", "--metrics", "0")
	first := q.writeCertificate(2001)
	metrics := q.startWithMetrics()
	q.AwaitLog("a certificate expired at 2001")
	awaitMetric(t, metrics, first)
	awaitMetric(t, metrics, failed+"0")

	q.writeCertificate(2002)
	must.Succeed(t, q.Process.Signal(syscall.SIGHUP))
	q.AwaitLog("a certificate expired at 2002")
	awaitMetric(t, metrics, failed+"1")
	awaitMetric(t, metrics, first)

	renewed := q.writeCertificate(2200)
	q.expect("refresh_certs", "OK")
	awaitMetric(t, metrics, failed+"0")
	awaitMetric(t, metrics, renewed)
}

func TestMetricsShowAFailedReloadOfTheUsers(t *testing.T) {
	const failed = `quiver_last_reload_failed{secret="users"} `
	q := prepare(t, "-p", "-1", "-Y", "users", "--metrics", "0")
	q.writeUsers("a:1")
	metrics := q.startWithMetrics()
	awaitMetric(t, metrics, failed+"0")
	for _, step := range []struct{ file, want string }{{"broken", "1"}, {"b:2", "0"}} {
		q.writeUsers(step.file)
		must.Succeed(t, q.Process.Signal(syscall.SIGHUP))
		awaitMetric(t, metrics, failed+step.want)
	}
}
