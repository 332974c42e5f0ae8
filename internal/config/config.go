// Package config turns a command line and the environment into a server's settings.
package config

import (
	"crypto/tls"
	"io/fs"
	"runtime"
	"time"

	"github.com/quiver-cache/quiver/engine"
)

// Dialect chooses between memcached and Arcus where they disagree.
type Dialect uint8

// The dialects.
const (
	Memcached Dialect = iota
	Arcus
)

// Protocol restricts what a connection may speak.
type Protocol uint8

// The protocols. With AnyProtocol a connection's first byte decides.
const (
	AnyProtocol Protocol = iota
	Text
	Binary
)

// Security is how a listener protects its connections.
type Security uint8

// The kinds of protection.
const (
	Plain Security = iota
	// TLS verifies clients as the server's TLS settings say.
	TLS
	// BasicTLS never asks for a client certificate.
	BasicTLS
	// MutualTLS always requires one.
	MutualTLS
)

// Listener is one place to listen.
type Listener struct {
	// Network is "tcp", "udp" or "unix".
	Network string
	// Address is host:port or a path. An empty host means every interface, and
	// port 0 any free port.
	Address  string
	Protocol Protocol
	Security Security
}

// Config is a server's settings at start. It does not change afterwards.
type Config struct {
	Listeners  []Listener
	SocketMode fs.FileMode
	Backlog    int

	// PinWorkers binds each worker's thread to one CPU.
	PinWorkers bool

	Workers        int
	MaxConnections int
	// WaitWhenFull leaves surplus clients in the backlog instead of refusing them.
	WaitWhenFull bool
	// RequestsPerTurn is how much a connection may do before its neighbours run.
	RequestsPerTurn int
	IdleTimeout     time.Duration
	// BufferBytes caps what connections may hold beyond their two basic buffers.
	BufferBytes int64

	// Engine is a name in [engines.ByName].
	Engine     string
	Limits     engine.Limits
	NoEviction bool
	NoCAS      bool
	// ForcedOverflow comes from ARCUS_FORCED_BTREE_OVERFLOW_ACTION.
	ForcedOverflow ForcedOverflow
	// SnapshotFile, if set, keeps the cache while the server is not running.
	SnapshotFile string
	Flash        Flash

	Dialect       Dialect
	AllowShutdown bool
	ForbidFlush   bool
	ForbidDump    bool
	ForbidWatch   bool
	// ForbidDetail refuses "stats detail" alone.
	ForbidDetail bool

	// AuthFile, if set, holds the users, and every connection must log in.
	// TextAuth (-Y) and SASL (-S) say how; the listeners' protocols match them.
	AuthFile string
	TextAuth bool
	SASL     bool
	TLS      TLSOptions

	// DumpDir is the only directory in which a client's command may write.
	DumpDir string
	// DetailDelimiter ends a prefix in "stats detail", which DetailOn starts at once.
	DetailDelimiter byte
	DetailOn        bool
	TrackSizes      bool
	// MetricsAddress, if set, serves metrics and health; Pprof adds profiles there.
	MetricsAddress string
	Pprof          bool

	Verbosity int

	Cluster Cluster
	Process Process
}

// TLSOptions is what -Z and the ssl_ options ask for.
type TLSOptions struct {
	Enabled bool
	// The files are PEM. KeyFile may be ChainFile again; ClientCAFile may be empty.
	ChainFile, KeyFile, ClientCAFile string
	// ClientAuth applies to listeners whose Security is TLS.
	ClientAuth tls.ClientAuthType
	MinVersion uint16
	// CipherSuites restricts TLS 1.2 and older; nil means the library's choice.
	CipherSuites []uint16
	SessionCache bool
}

// Process is what concerns the operating system's process rather than the cache.
type Process struct {
	Daemon     bool
	CoreDumps  bool
	LockMemory bool
	User       string
	PIDFile    string
	// PortFile, if set, is told the ports once they are bound.
	PortFile string
}

// Default returns the settings of a server that was given no flag.
func Default() Config {
	return Config{
		Listeners:       []Listener{{Network: "tcp", Address: "127.0.0.1:11211"}},
		SocketMode:      0o700,
		Backlog:         1024,
		Workers:         runtime.GOMAXPROCS(0),
		MaxConnections:  1024,
		RequestsPerTurn: 256,
		BufferBytes:     64 << 20,
		Engine:          "default",
		Limits:          engine.DefaultLimits(64 << 20),
		Flash:           Flash{MinBytes: 128, IdleSeconds: -1, RestoreRate: 256, CompactPercent: 80},
		DetailDelimiter: ':',
		TLS:             TLSOptions{MinVersion: tls.VersionTLS12},
	}
}
