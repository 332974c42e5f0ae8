package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"crypto/tls"

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/process"
)

// ErrListen marks a failure to bind a listener.
var ErrListen = errors.New("cannot listen")

func (s *Server) listen() error {
	for tag, listener := range s.config.Listeners {
		if err := s.bind(tag, listener); err != nil {
			return fmt.Errorf("%w on %s: %w", ErrListen, listener.Address, rootCause(err))
		}
	}
	return nil
}

// bind keeps what it has bound even if it fails, for Stop to close.
func (s *Server) bind(tag int, listener config.Listener) error {
	cfg, encrypted := s.config, listener.Security != config.Plain
	keep := func(endpoint *dispatch.Endpoint, err error) error {
		if err == nil {
			endpoint.Tag, endpoint.Encrypted = tag, encrypted
			s.endpoints = append(s.endpoints, endpoint)
		}
		return err
	}
	switch {
	case listener.Network == "udp" && (encrypted || s.options.Users != nil):
		return errors.New("UDP can carry neither a login nor TLS")
	case encrypted && s.options.Certs == nil:
		return errors.New("TLS needs a certificate")
	case listener.Network == "unix":
		return keep(dispatch.ListenUnix(listener.Address, cfg.SocketMode, cfg.Backlog))
	case listener.Network == "udp":
		return bindEach(listener.Address, func(addr netip.AddrPort) error {
			endpoint, err := dispatch.ListenUDP(addr)
			if err == nil {
				endpoint.Tag = tag
				s.udpEndpoints = append(s.udpEndpoints, endpoint)
			}
			return err
		})
	default:
		return bindEach(listener.Address, func(addr netip.AddrPort) error { return keep(dispatch.ListenTCP(addr, cfg.Backlog)) })
	}
}

// Addrs returns the addresses that the server is bound to, those of UDP last.
func (s *Server) Addrs() []net.Addr {
	var addrs []net.Addr
	for _, endpoint := range s.endpoints {
		addrs = append(addrs, endpoint.Addr())
	}
	for _, endpoint := range s.udpEndpoints {
		addrs = append(addrs, endpoint.Addr)
	}
	return addrs
}

// tlsOf returns the present settings of a listener, or nil if it is not encrypted.
func (s *Server) tlsOf(tag int) *tls.Config {
	security := s.config.Listeners[tag].Security
	if security == config.Plain {
		return nil
	}
	return s.options.Certs.Config(security)
}

// descriptorsFor adds what the server holds beside its clients: listeners, each
// worker's poller and pipe, and a few files.
func descriptorsFor(cfg *config.Config, connections int) uint64 {
	return uint64(connections + 4*cfg.Workers + 2*len(cfg.Listeners) + 32)
}

// SetMaxConnections implements [admin.Life].
func (s *Server) SetMaxConnections(n int) bool {
	wanted := descriptorsFor(s.config, n)
	if s.departure.announced.Load() || process.RaiseDescriptorLimit(wanted) < wanted {
		return false
	}
	s.setMaxConnections(n)
	return true
}

func (s *Server) setMaxConnections(n int) {
	s.changingLimit.Lock()
	defer s.changingLimit.Unlock()
	if s.options.Provision != nil {
		s.options.Provision(n)
	}
	s.Listener.SetLimit(n)
}

// bindEach binds every address of host:port that the host has, and at least one.
func bindEach(address string, bind func(netip.AddrPort) error) error {
	addrs, err := resolve(address)
	bound := false
	for _, addr := range addrs {
		err = bind(addr)
		bound = bound || err == nil
		// A name such as localhost may include an IP version that the host lacks.
		if err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) && !errors.Is(err, unix.EAFNOSUPPORT) {
			return err
		}
	}
	if bound {
		return nil
	}
	return err
}

// resolve returns every address of host:port. An empty host gives one that is not valid.
func resolve(address string) ([]netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	ips := []netip.Addr{{}}
	if host != "" {
		if ips, err = net.DefaultResolver.LookupNetIP(context.Background(), "ip", host); err != nil {
			return nil, err
		}
	}
	var addrs []netip.AddrPort
	for _, ip := range ips {
		if addr := netip.AddrPortFrom(ip.Unmap(), uint16(port)); !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs, nil
}

// rootCause drops package net's repetition of the address.
func rootCause(err error) error {
	if opError, ok := errors.AsType[*net.OpError](err); ok {
		return opError.Err
	}
	return err
}
