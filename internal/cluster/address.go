package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/config"
)

// PlaceListeners gives a node without -l the address that it will publish.
func PlaceListeners(cfg *config.Config) error {
	if !cfg.Cluster.ListenOnPublished {
		return nil
	}
	ip := cfg.Cluster.Advertise.Addr()
	if !ip.IsValid() {
		var err error
		if ip, err = routeTo(cfg.Cluster.Ensemble); err != nil {
			return fmt.Errorf("%w: %w", ErrJoin, err)
		}
	}
	for i := range cfg.Listeners {
		_, port, _ := net.SplitHostPort(cfg.Listeners[i].Address)
		cfg.Listeners[i].Address = net.JoinHostPort(ip.String(), port)
	}
	return nil
}

// routeTo returns the local IPv4 address that leads to the ensemble. Connecting
// a UDP socket sends nothing.
func routeTo(ensemble []string) (netip.Addr, error) {
	var failure error
	for _, server := range ensemble {
		conn, err := net.DialTimeout("udp4", server, zookeeper.LookupTimeout)
		if err == nil {
			return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), conn.Close()
		}
		failure = err
	}
	return netip.Addr{}, fmt.Errorf("no IPv4 address of this host leads to ZooKeeper, so give -l or --advertise: %w", failure)
}

func identify(cfg *config.Cluster, bound []net.Addr) (zookeeper.Member, error) {
	addr, err := published(cfg.Advertise, bound, func() (netip.Addr, error) { return routeTo(cfg.Ensemble) })
	if err != nil {
		return zookeeper.Member{}, err
	}
	hostname, _ := os.Hostname() // It is for operators only.
	return zookeeper.Member{Addr: addr.String(), Hostname: plainHostname(cmp.Or(cfg.Hostname, hostname, "unknown"))}, nil
}

// published chooses the address for clients: of the TCP listeners the first that
// other hosts can reach, with whatever advertise says in its place. It is always
// an IPv4 literal, since clients resolve a name before they hash it.
func published(advertise netip.AddrPort, bound []net.Addr, route func() (netip.Addr, error)) (netip.AddrPort, error) {
	var listeners []netip.AddrPort
	for _, addr := range bound {
		if tcp, ok := addr.(*net.TCPAddr); ok {
			ip, _ := netip.AddrFromSlice(tcp.IP)
			listeners = append(listeners, netip.AddrPortFrom(cmp.Or(ip.Unmap(), netip.IPv4Unspecified()), uint16(tcp.Port)))
		}
	}
	if len(listeners) == 0 {
		return netip.AddrPort{}, errors.New("there is no TCP listener to publish")
	}
	best := slices.MinFunc(listeners, func(a, b netip.AddrPort) int {
		return cmp.Compare(rank(a.Addr(), advertise.Addr()), rank(b.Addr(), advertise.Addr()))
	})
	switch ip := best.Addr(); {
	case advertise.Addr().IsValid():
		return netip.AddrPortFrom(advertise.Addr(), cmp.Or(advertise.Port(), best.Port())), nil
	case ip.IsUnspecified():
		ip, err := route()
		return netip.AddrPortFrom(ip, best.Port()), err
	case ip.Is6():
		return netip.AddrPort{}, errors.New("clients need an IPv4 address; listen on one, or give --advertise")
	}
	return best, nil
}

// rank is lower for a listener that is fitter to publish.
func rank(ip, advertised netip.Addr) int {
	switch {
	case ip == advertised:
		return 0
	case ip.Is4() && !ip.IsLoopback():
		return 1
	case ip.IsUnspecified():
		return 2
	case ip.Is4():
		return 3
	}
	return 4
}

// plainHostname keeps a host's name from breaking the znode's.
func plainHostname(name string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || r == '/' || r == '^' {
			return '_'
		}
		return r
	}, name)
}
