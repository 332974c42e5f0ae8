package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/security/certs"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// selfSigned writes a new certificate and its key to one file.
func selfSigned(t *testing.T, path string) tls.Certificate {
	key, err1 := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{DNSNames: []string{"cache"}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err2 := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, err3 := x509.MarshalPKCS8PrivateKey(key)
	content := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	pair, err4 := tls.X509KeyPair(content, content)
	must.Succeed(t, errors.Join(err1, err2, err3, err4, os.WriteFile(path, content, 0o600)))
	return pair
}

// tlsRig is the two ends of TLS. The server listens with TLS, then with mutual TLS.
type tlsRig struct {
	t       *testing.T
	options config.TLSOptions
	client  *tls.Config
	member  tls.Certificate
	store   *certs.Store
}

func newTLSRig(t *testing.T) *tlsRig {
	r := &tlsRig{t: t, options: config.Default().TLS, client: &tls.Config{ServerName: "cache", RootCAs: x509.NewCertPool()}}
	r.options.Enabled = true
	r.options.ChainFile, r.options.ClientCAFile = filepath.Join(t.TempDir(), "server"), filepath.Join(t.TempDir(), "clients")
	r.options.KeyFile = r.options.ChainFile
	r.client.RootCAs.AddCert(selfSigned(t, r.options.ChainFile).Leaf)
	r.member = selfSigned(t, r.options.ClientCAFile)
	return r
}

func (r *tlsRig) configure(cfg *config.Config, opts *server.Options) {
	cfg.Workers, cfg.TLS, cfg.Listeners = 1, r.options, []config.Listener{
		{Network: "tcp", Address: "127.0.0.1:0", Security: config.TLS},
		{Network: "tcp", Address: "127.0.0.1:0", Security: config.MutualTLS},
	}
	var err error
	if opts.Certs, err = certs.Load(r.options); err != nil {
		r.t.Fatal(err)
	}
	r.store = opts.Certs
}

func (r *tlsRig) over(conn net.Conn) *texttest.Conn {
	return texttest.New(r.t, tls.Client(conn, r.client))
}

func (r *tlsRig) dial(s *servertest.Server) *texttest.Conn {
	return r.over(dialNarrow(r.t, s.Addrs()[0]).Socket())
}

func TestTLSCarriesBothProtocols(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		r := newTLSRig(t)
		r.client.MaxVersion = version
		s := servertest.Start(t, r.configure)
		c := r.dial(s)
		for _, size := range []int{0, 1, 1025, 16_384, 31 << 10, 32 << 10, 1_000_000} {
			hit := store(c, "k", size)
			c.Send("get k k\r\n")
			c.Receive(hit + hit + "END\r\n")
		}
		if got := exchange(t, r.dial(s), binarytest.Packet{Key: "k"}); len(got.Value) != 1_000_000 {
			t.Errorf("a binary get gave status %d and %d bytes", got.Status, len(got.Value))
		}
		s.RequireNoBufferLent()
	}
}

func TestSettingsDescribeTLS(t *testing.T) {
	_, c := startWith(t, asMemcached)
	expectStats(t, c, "settings", "ssl_enabled=no ssl_chain_cert=NULL ssl_key=NULL ssl_verify_mode=0 ssl_keyformat=1 "+
		"ssl_ciphers=NULL ssl_ca_cert=NULL ssl_session_cache=no ssl_min_version=tlsv1.2 dialect=memcached")

	const ciphers = "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES256-GCM-SHA384"
	command, err := config.Parse([]string{"-Z", "-o", "ssl_chain_cert=/a chain,ssl_key=/key,ssl_ca_cert=/ca," +
		"ssl_verify_mode=2,ssl_session_cache,ssl_min_version=3,ssl_ciphers=" + ciphers}, nil)
	must.Succeed(t, err)
	_, c = startWith(t, func(cfg *config.Config) { cfg.TLS = command.Config.TLS })
	expectStats(t, c, "settings", "ssl_enabled=yes ssl_chain_cert=%2Fa%20chain ssl_key=/key ssl_verify_mode=2 "+
		"ssl_ciphers="+ciphers+" ssl_ca_cert=/ca ssl_session_cache=yes ssl_min_version=tlsv1.3")
}

// shapedConn holds writes back until flush, which sends them in pieces.
type shapedConn struct {
	net.Conn
	holding bool
	held    []byte
	// ended says that TCP's end of the stream has been read.
	ended bool
}

func (c *shapedConn) Write(b []byte) (int, error) {
	if !c.holding {
		return c.Conn.Write(b)
	}
	c.held = append(c.held, b...)
	return len(b), nil
}

func (c *shapedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.ended = err != nil
	return n, err
}

func (c *shapedConn) flush(t *testing.T, pieceBytes int) {
	_ = c.SetDeadline(time.Now().Add(time.Minute)) // CloseWrite ends the time for writing.
	for ; len(c.held) > 0; c.held = c.held[min(pieceBytes, len(c.held)):] {
		if _, err := c.Conn.Write(c.held[:min(pieceBytes, len(c.held))]); err != nil {
			t.Fatal(err)
		}
	}
	c.holding = false
}

// The last bytes on the socket decrypt to more than one read takes, or hide close_notify.
func TestTLSServesWhatEpollCannotSee(t *testing.T) {
	r := newTLSRig(t)
	s := servertest.Start(t, r.configure)
	for _, test := range []struct{ commands, pieceBytes int }{{1, 1 << 20}, {100, 1}, {4096, 1 << 20}, {4097, 1 << 20}, {9000, 1 << 20}, {9000, 777}} {
		raw := &shapedConn{Conn: dialNarrow(t, s.Addrs()[0]).Socket()}
		c := r.over(raw)
		c.Expect("mn", "MN")
		for _, last := range []bool{false, true} {
			raw.holding = true
			if c.Send(strings.Repeat("mn\r\n", test.commands)); last {
				c.CloseWrite()
			}
			raw.flush(t, test.pieceBytes)
			c.Receive(strings.Repeat("MN\r\n", test.commands))
		}
		if c.ReceiveEnd(); raw.ended {
			t.Errorf("%+v: the stream ended without close_notify", test)
		}
	}
}

func TestTLSServesARequestThatCameWithTheHandshake(t *testing.T) {
	r := newTLSRig(t)
	s := servertest.Start(t, r.configure)
	raw := &shapedConn{Conn: dialNarrow(t, s.Addrs()[0]).Socket()}
	r.client.VerifyConnection = func(tls.ConnectionState) error { raw.holding = true; return nil }
	c := r.over(raw)
	c.Send("mn\r\nquit\r\n")
	raw.flush(t, 1<<20)
	c.Receive("MN\r\n")
	if c.ReceiveEnd(); raw.ended {
		t.Error("quit ended the stream without close_notify")
	}
}

func TestTLSBackPressure(t *testing.T) {
	r := newTLSRig(t)
	s := servertest.Start(t, r.configure)
	c := r.dial(s)
	readSlowly(t, s, c, r.dial(s))
	getManyBeforeReading(t, s, c)
	c.Send(strings.Repeat("get big\r\n", 20)) // The test ends with records half sent.
	awaitState(t, s, "mwrite")
}

func TestTLSRefusesStrangers(t *testing.T) {
	r := newTLSRig(t)
	s := servertest.Start(t, r.configure)
	mutual, stranger := s.Addrs()[1], selfSigned(t, filepath.Join(t.TempDir(), "stranger"))
	presenting := func(certificate tls.Certificate) *texttest.Conn {
		client := r.client.Clone()
		client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
		return texttest.New(t, tls.Client(dialNarrow(t, mutual).Socket(), client))
	}
	dialNarrow(t, mutual).Close() // A probe, which is not counted.
	for name, c := range map[string]*texttest.Conn{
		"no certificate": presenting(tls.Certificate{}), "a stranger's": presenting(stranger), "plain text": dialNarrow(t, s.Addrs()[0]),
	} {
		_, _ = io.WriteString(c, "set k 0 0 1\r\nv\r\n")
		if got, err := io.ReadAll(c); strings.Contains(string(got), "STORED") || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	s.RequireNothingHeld()
	member := presenting(r.member)
	member.Send("get k\r\n")
	if member.Receive("END\r\n"); s.Counter(stats.TLSHandshakeErrors) != 3 {
		t.Errorf("ssl_handshake_errors is %d", s.Counter(stats.TLSHandshakeErrors))
	}
}

func TestTLSClosesOnADamagedRecord(t *testing.T) {
	r := newTLSRig(t)
	s := servertest.Start(t, r.configure)
	raw := &shapedConn{Conn: dialNarrow(t, s.Addrs()[0]).Socket()}
	c := r.over(raw)
	c.Expect("mn", "MN")
	raw.holding = true
	c.Send("mn\r\n")
	raw.held[len(raw.held)-1]++
	raw.flush(t, 1<<20)
	if got, err := io.ReadAll(c); len(got) > 0 || !strings.Contains(fmt.Sprint(err), "bad record MAC") {
		t.Errorf("got %q, %v", got, err)
	}
}

const startOfClientHello = "\x16\x03\x01\x02\x00\x01"

func TestStalledHandshakesDelayNobodyAndTimeOut(t *testing.T) {
	r := newTLSRig(t)
	s := servertest.Start(t, r.configure)
	var stalled []*texttest.Conn
	for i := range 40 {
		stalled = append(stalled, dialNarrow(t, s.Addrs()[0]))
		stalled[i].Send(startOfClientHello[:i%len(startOfClientHello)])
	}
	served := r.dial(s)
	served.Expect("mn", "MN")
	s.Advance(11 * time.Second)
	for _, c := range stalled {
		c.ReceiveEnd()
	}
	served.Expect("mn", "MN")
}

func TestTLSTellsTheSurplusClientWhy(t *testing.T) {
	r := newTLSRig(t)
	s := servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		r.configure(cfg, opts)
		cfg.MaxConnections = 1
	})
	first := r.dial(s)
	first.Expect("mn", "MN")
	for range 20 {
		surplus := r.dial(s)
		surplus.Receive(tooManyConnections)
		surplus.ReceiveEnd()
	}
	first.Expect("mn", "MN")
}

func TestStoppingAbandonsHandshakes(t *testing.T) {
	r := newTLSRig(t)
	cfg, opts := config.Default(), server.Options{Log: zerolog.Nop()}
	r.configure(&cfg, &opts)
	s, err := server.New(&cfg, opts)
	if err != nil || s.Start() != nil {
		t.Fatal("cannot start: ", err)
	}
	ended := make(chan error)
	for i := range 20 {
		c := dialNarrow(t, s.Addrs()[0])
		if i%2 == 0 {
			c.Send(startOfClientHello)
		} else {
			c = r.over(c.Socket())
		}
		go func() { _, err := io.ReadAll(c); ended <- err }()
	}
	wait.Until(t, "all are accepted", func() bool { return s.Listener.Stats().Accepted == 20 })
	if err := s.Stop(); err != nil || s.Listener.Stats().Open != 0 {
		t.Errorf("%v, %+v", err, s.Listener.Stats())
	}
	for range 20 {
		if errors.Is(<-ended, os.ErrDeadlineExceeded) {
			t.Error("a connection stays open")
		}
	}
}
