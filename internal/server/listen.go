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

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/internal/config"
)

// ErrListen marks a failure to bind a listener.
var ErrListen = errors.New("cannot listen")

func (s *Server) listen() error {
	for tag, listener := range s.shared.Config.Listeners {
		if err := s.bind(tag, listener); err != nil {
			return fmt.Errorf("%w on %s: %w", ErrListen, listener.Address, rootCause(err))
		}
	}
	return nil
}

// bind keeps what it has bound even if it fails, for Stop to close.
func (s *Server) bind(tag int, listener config.Listener) error {
	cfg, encrypted := s.shared.Config, listener.Security != config.Plain
	keep := func(endpoint *dispatch.Endpoint, err error) error {
		if err == nil {
			endpoint.Tag, endpoint.Encrypted = tag, encrypted
			s.endpoints = append(s.endpoints, endpoint)
		}
		return err
	}
	switch {
	case listener.Network == "udp" && (encrypted || s.shared.Users != nil):
		return errors.New("UDP can carry neither a login nor TLS")
	case encrypted && s.shared.Certs == nil:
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
