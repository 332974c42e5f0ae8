package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const (
	zooKeeperPort      = 2181
	maxEnsembleServers = 64

	defaultSessionTimeout = 30 * time.Second
	minSessionTimeout     = 100 * time.Millisecond
	// Arcus ignores a number of seconds outside these bounds.
	minSessionSeconds, maxSessionSeconds = 10, 2000
)

// Cluster is how a server joins a cluster.
type Cluster struct {
	// Ensemble has ZooKeeper's servers as host:port. It is empty outside a cluster.
	Ensemble []string
	// Timeout is the session timeout to ask for.
	Timeout time.Duration
	// Service is empty if the operator's mapping names it.
	Service string
	// Advertise, if its address is valid, is published. Port 0 means the listener's.
	Advertise netip.AddrPort
	// Hostname, if set, takes the place of the system's.
	Hostname string
	ShardKey bool
	// ListenOnPublished says that there was no -l: each listener's host is to be
	// replaced by the published address.
	ListenOnPublished bool

	// Group is empty without replication. LoginFile, if set, has the login for its master.
	Group, LoginFile string
	// BacklogBytes is a power of two.
	BacklogBytes int
	// Async acknowledges a write without waiting for the replicas.
	Async bool
}

// Enabled reports whether the server joins a cluster.
func (c *Cluster) Enabled() bool { return len(c.Ensemble) > 0 }

var clusterFlags = slices.Concat(memberFlags, groupFlags)

var memberFlags = []*option{
	{name: "zookeeper", letter: "z", arg: "HOSTS", help: "Join a cluster through these ZooKeeper servers, separated by commas. The port is 2181 unless given.",
		set: into(ParseEnsemble, func(p *parser, servers []string) { p.Config.Cluster.Ensemble = servers })},
	{name: "zookeeper-timeout", letter: "o", onlyIn: new(Arcus), arg: "TIME",
		help: "ZooKeeper session timeout: 10 to 2000 seconds, or from 100ms with a unit. Default: 30.", set: setSessionTimeout},
	{name: "service", arg: "CODE", help: "The service to join, which is created if need be. Default: the one in Arcus's mapping znodes.",
		set: into(serviceCode, func(p *parser, s string) { p.Config.Cluster.Service = s })},
	{name: "advertise", arg: "ADDR", help: "The IPv4 address, with an optional port, to publish to clients. Default: the listening address.",
		set: into(advertised, func(p *parser, a netip.AddrPort) { p.Config.Cluster.Advertise = a })},
	{name: "shard-key", help: "Place a key with a {tag} by the tag alone. It must match the clients' setting, and the other nodes'.",
		set: into(boolean, func(p *parser, on bool) { p.Config.Cluster.ShardKey = on })},
	{name: "arcus-proxy", letter: "x", arg: "ADDR", refusal: "Quiver does not register behind an Arcus proxy"},
}

// ParseEnsemble reads a list of ZooKeeper servers, and returns each as host:port.
func ParseEnsemble(list string) (servers []string, err error) {
	if strings.Contains(list, "/") {
		return nil, errors.New("want host:port,... without a path: the znodes are always under /arcus")
	}
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}
		host, port, err := splitHostPort(entry)
		if err != nil || host == "" || valueOr(port, zooKeeperPort) <= 0 || strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return nil, fmt.Errorf("want host or host:port, not %q", entry)
		}
		servers = append(servers, net.JoinHostPort(host, strconv.Itoa(valueOr(port, zooKeeperPort))))
		if len(servers) > maxEnsembleServers {
			return nil, fmt.Errorf("want at most %d servers", maxEnsembleServers)
		}
	}
	if len(servers) == 0 {
		return nil, errors.New("needs a server")
	}
	return servers, nil
}

func setSessionTimeout(p *parser, text string) error {
	timeout, err := time.ParseDuration(text)
	if seconds, notNumber := strconv.Atoi(text); notNumber == nil {
		if seconds < minSessionSeconds || seconds > maxSessionSeconds {
			p.notice("the session timeout %d is ignored, as by Arcus: a plain number is from %d to %d; write a shorter time with a unit, such as 5s",
				seconds, minSessionSeconds, maxSessionSeconds)
			return nil
		}
		timeout, err = time.Duration(seconds)*time.Second, nil
	}
	if err != nil {
		return fmt.Errorf("want seconds or a time such as 1500ms, not %q; in the Arcus dialect memcached's options go in --extended", text)
	}
	if timeout < minSessionTimeout || timeout > maxSessionSeconds*time.Second {
		return fmt.Errorf("want from %v to %ds, not %q", minSessionTimeout, maxSessionSeconds, text)
	}
	p.Config.Cluster.Timeout = timeout
	return nil
}

func serviceCode(text string) (string, error) { return text, zookeeper.CheckService(text) }

// advertised takes no name: clients would hash its address, and servers its text.
func advertised(text string) (netip.AddrPort, error) {
	host, port, err := splitHostPort(text)
	ip, _ := netip.ParseAddr(host)
	if err != nil || !ip.Is4() || ip.IsUnspecified() || ip.IsMulticast() || valueOr(port, math.MaxUint16) <= 0 {
		return netip.AddrPort{}, fmt.Errorf("want an IPv4 address that clients can reach, with an optional port, not %q", text)
	}
	return netip.AddrPortFrom(ip, uint16(valueOr(port, 0))), nil
}

// finishCluster runs before finishListeners, whose defaults it changes.
func (p *parser) finishCluster() (err error) {
	c := &p.Config.Cluster
	if !c.Enabled() {
		if c.Service != "" || c.Group != "" || c.Advertise.IsValid() || c.ShardKey {
			return errors.New("--service, --group, --advertise and --shard-key need -z")
		}
		if c.Timeout != 0 {
			p.ignore("--zookeeper-timeout (without -z)")
		}
		c.Timeout = 0
		return nil
	}
	if c.Timeout == 0 {
		c.Timeout = defaultSessionTimeout
	}
	c.Hostname = p.env["ARCUS_CACHE_HOSTNAME_OVERWRITE"]
	if ip := strings.TrimSpace(p.env["ARCUS_CACHE_PUBLIC_IP"]); ip != "" && !c.Advertise.IsValid() {
		if c.Advertise, err = advertised(ip); err != nil {
			return fmt.Errorf("ARCUS_CACHE_PUBLIC_IP: %w", err)
		}
	}
	c.ListenOnPublished = len(p.addresses) == 0
	if c.ListenOnPublished {
		p.addresses = []string{loopback}
		if p.tcpPort == nil && c.Advertise.Port() != 0 {
			p.tcpPort = new(int(c.Advertise.Port()))
		}
	}
	return nil
}

func (p *parser) checkPublishable() error {
	if p.Config.Cluster.Enabled() && !slices.ContainsFunc(p.Config.Listeners, func(l Listener) bool { return l.Network == "tcp" }) {
		return errors.New("-z needs a TCP port to publish, so it goes with neither -s nor -p 0")
	}
	return nil
}
