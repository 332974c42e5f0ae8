package certs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

// issue writes a new self-signed certificate and its key to one file.
func issue(t *testing.T, path string) tls.Certificate {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"cache"}, NotAfter: time.Now().Add(time.Hour)}
	content := append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must.Get(x509.CreateCertificate(rand.Reader, template, template, public, private))}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(private))})...)
	must.Succeed(t, errors.Join(err, os.WriteFile(path, content, 0o600)))
	return must.Get(tls.X509KeyPair(content, content))
}

func newOptions(t *testing.T) (options config.TLSOptions, server, client tls.Certificate) {
	dir := t.TempDir()
	options = config.Default().TLS
	options.ChainFile, options.ClientCAFile = filepath.Join(dir, "server"), filepath.Join(dir, "clients")
	options.KeyFile = options.ChainFile
	return options, issue(t, options.ChainFile), issue(t, options.ClientCAFile)
}

func trusting(server tls.Certificate, own ...tls.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(server.Leaf)
	return &tls.Config{ServerName: "cache", RootCAs: roots, Certificates: own, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
}

// connect succeeds if the client receives a byte that the server sends after the handshake.
func connect(server, client *tls.Config) (resumed bool, err error) {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	clientSide := must.Get(net.Dial("tcp", listener.Addr().String()))
	defer clientSide.Close()
	serverSide := must.Get(listener.Accept())
	go func() {
		defer serverSide.Close()
		_, _ = tls.Server(serverSide, server).Write([]byte{1})
	}()
	conn := tls.Client(clientSide, client)
	_, err = io.ReadFull(conn, make([]byte, 1))
	return conn.ConnectionState().DidResume, err
}

func TestEachSecurityAdmitsItsClients(t *testing.T) {
	options, server, known := newOptions(t)
	options.ClientAuth = tls.VerifyClientCertIfGiven
	store := must.Get(Load(options))
	stranger := issue(t, filepath.Join(t.TempDir(), "stranger"))
	for security, want := range map[config.Security][3]bool{
		config.BasicTLS:  {true, true, true},
		config.TLS:       {true, true, false},
		config.MutualTLS: {false, true, false},
	} {
		for i, client := range []*tls.Config{trusting(server), trusting(server, known), trusting(server, stranger)} {
			if _, err := connect(store.Config(security), client); (err == nil) != want[i] {
				t.Errorf("security %d, client %d: error %v, want admission %v", security, i, err, want[i])
			}
		}
	}
	if store.Config(config.Plain) != nil {
		t.Error("a plain listener has TLS settings")
	}
}

func TestAskingWithoutAuthoritiesAdmitsNoCertificate(t *testing.T) {
	options, server, known := newOptions(t)
	options.ClientAuth, options.ClientCAFile = tls.VerifyClientCertIfGiven, ""
	store := must.Get(Load(options))
	for name, c := range map[string]struct {
		client   *tls.Config
		admitted bool
	}{
		"no certificate":        {trusting(server), true},
		"a certificate":         {trusting(server, known), false},
		"a member of its group": {store.PeerConfig(), true},
	} {
		if _, err := connect(store.Config(config.TLS), c.client); (err == nil) != c.admitted {
			t.Errorf("%s: error %v, want admission %v", name, err, c.admitted)
		}
	}
}

func TestAByteOrderMarkHidesNoCertificate(t *testing.T) {
	options, server, known := newOptions(t)
	for _, path := range []string{options.ChainFile, options.ClientCAFile} {
		must.Succeed(t, os.WriteFile(path, append([]byte("\ufeff"), must.Get(os.ReadFile(path))...), 0o600))
	}
	if _, err := connect(must.Get(Load(options)).Config(config.MutualTLS), trusting(server, known)); err != nil {
		t.Error(err)
	}
}

func TestVersionAndResumptionFollowTheOptions(t *testing.T) {
	for _, strict := range []bool{false, true} {
		options, server, _ := newOptions(t)
		if strict {
			options.MinVersion = tls.VersionTLS13
		}
		options.SessionCache = !strict
		settings, client := must.Get(Load(options)).Config(config.TLS), trusting(server)
		must.Get(connect(settings, client))
		if resumed := must.Get(connect(settings, client)); resumed != options.SessionCache {
			t.Errorf("session cache %v, but resumed %v", options.SessionCache, resumed)
		}
		client.MaxVersion = tls.VersionTLS12
		if _, err := connect(settings, client); (err != nil) != strict {
			t.Errorf("TLS 1.2 against minimum %x: error %v", options.MinVersion, err)
		}
	}
}

func TestReloadIsAllOrNothing(t *testing.T) {
	options, first, _ := newOptions(t)
	store := must.Get(Load(options))
	settings, loadedAt := store.Config(config.TLS), store.LastRefresh()

	second := issue(t, options.ChainFile)
	must.Succeed(t, os.WriteFile(options.ClientCAFile, []byte("broken"), 0o600))
	if err := store.Reload(); err == nil || !strings.Contains(err.Error(), "ssl_ca_cert") {
		t.Fatalf("reloading a bad file: %v", err)
	}
	if _, err := connect(settings, trusting(first)); err != nil || !store.LastRefresh().Equal(loadedAt) {
		t.Fatalf("a failed reload changed something: %v", err)
	}

	issue(t, options.ClientCAFile)
	must.Succeed(t, store.Reload())
	if _, err := connect(settings, trusting(second)); err != nil || !store.LastRefresh().After(loadedAt) {
		t.Fatalf("the reload did not take effect: %v", err)
	}
}
