package client

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// Config says where the servers are and how to reach them. Give either Servers,
// or ZooKeeper and Service. Every other field may be left zero.
type Config struct {
	// Servers is a fixed list of "host:port" addresses or absolute paths of Unix
	// sockets. The ring hashes them as written, so all clients must spell them alike.
	Servers []string

	// ZooKeeper lists the ensemble's "host:port" addresses.
	ZooKeeper []string
	// Service is the cluster's service code.
	Service string
	// SessionTimeout is the ZooKeeper session to ask for. The default is 15 s.
	SessionTimeout time.Duration

	// ShardKey places a key that holds "{tag}" by the tag alone. All clients and
	// servers of a cluster must agree on it.
	ShardKey bool
	// ReadPreference says which members of a replication group serve reads.
	ReadPreference ReadPreference

	// Connections is the number of connections to each node, at most 64. The default is 2.
	Connections int
	// Timeout is how long a node may take to accept a connection, or stay silent
	// while a reply is due, before that connection is given up. The default is 3 s.
	// A call's context can end the call sooner without harming the connection.
	Timeout time.Duration
	// FailoverTimeout is how long calls wait for a replication group to get a new
	// master, within their contexts. Once a group has been without one for that long,
	// they fail at once. The default is 10 s, and a negative value means no waiting.
	FailoverTimeout time.Duration

	// TLS, if set, secures connections to the servers. An empty ServerName
	// stands for each node's host.
	TLS *tls.Config
	// Username and Password, if set, log each connection in.
	Username, Password string

	// Logger, if set, is told of failed connections, of trouble with ZooKeeper, and
	// of failures of [Client.GetOrLoad] that no caller hears of.
	Logger *slog.Logger
	// Hook, if set, is told of the start and end of every call, for tracing and metrics.
	Hook Hook
}

// A ReadPreference says which members of a replication group serve reads.
// A slave may lag behind its master. Without replication it has no effect.
type ReadPreference uint8

// Members that cannot be reached are passed over, and the last resort is the master.
const (
	ReadMaster     ReadPreference = iota // The master alone.
	ReadSlave                            // The slaves in turn.
	ReadRoundRobin                       // The slaves and the master in turn.
)

const maxConnections = 64

func (cfg Config) withDefaults() *Config {
	cfg.SessionTimeout = cmp.Or(cfg.SessionTimeout, 15*time.Second)
	cfg.Connections = cmp.Or(cfg.Connections, 2)
	cfg.Timeout = cmp.Or(cfg.Timeout, 3*time.Second)
	cfg.FailoverTimeout = cmp.Or(cfg.FailoverTimeout, 10*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.Servers, cfg.ZooKeeper = trimmed(cfg.Servers), trimmed(cfg.ZooKeeper)
	cfg.TLS = cfg.TLS.Clone()
	return &cfg
}

// trimmed forgives the spaces and blanks that splitting a typed list leaves.
func trimmed(addrs []string) (clean []string) {
	for _, addr := range addrs {
		addr = strings.TrimSpace(addr)
		if addr != "" {
			clean = append(clean, addr)
		}
	}
	return clean
}

func (cfg *Config) check() error {
	switch {
	case (len(cfg.Servers) == 0) == (len(cfg.ZooKeeper) == 0):
		return invalid("give either Servers or ZooKeeper")
	case (len(cfg.ZooKeeper) == 0) != (cfg.Service == ""):
		return invalid("ZooKeeper and Service go together")
	case cfg.Connections < 0 || cfg.Connections > maxConnections:
		return invalid("Connections must be at most %d, and not negative", maxConnections)
	case cfg.Timeout < time.Millisecond || cfg.SessionTimeout < time.Millisecond:
		return invalid("a timeout must be at least a millisecond")
	case cfg.ReadPreference > ReadRoundRobin:
		return invalid("unknown ReadPreference %d", cfg.ReadPreference)
	case (cfg.Username == "") != (cfg.Password == ""):
		return invalid("Username and Password go together")
	case strings.ContainsAny(cfg.Username, " \r\n") || strings.ContainsAny(cfg.Password, "\r\n"):
		return invalid("Username must be one word, and Password one line")
	}
	if err := zookeeper.CheckService(cfg.Service); err != nil && cfg.Service != "" {
		return fmt.Errorf("%w: %w", ErrInvalidArgument, err)
	}
	for _, addr := range cfg.Servers {
		if _, port, _ := net.SplitHostPort(addr); port == "" && networkOf(addr) == "tcp" {
			return invalid("server %q is neither host:port nor an absolute path", addr)
		}
	}
	return nil
}
