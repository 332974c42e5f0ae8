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
		endpoints, err := bind(listener, s.shared.Config)
		for _, endpoint := range endpoints {
			endpoint.Tag = tag
		}
		s.endpoints = append(s.endpoints, endpoints...)
		if err != nil {
			return fmt.Errorf("%w on %s: %w", ErrListen, listener.Address, err)
		}
	}
	return nil
}

// bind returns what it has bound even if it fails, for the caller to close.
func bind(listener config.Listener, cfg *config.Config) ([]*dispatch.Endpoint, error) {
	switch {
	case listener.Network == "udp" || listener.Security != config.Plain:
		return nil, errors.ErrUnsupported
	case listener.Network == "unix":
		endpoint, err := dispatch.ListenUnix(listener.Address, cfg.SocketMode, cfg.Backlog)
		if err != nil {
			return nil, rootCause(err)
		}
		return []*dispatch.Endpoint{endpoint}, nil
	}
	addrs, err := resolve(listener.Address)
	if err != nil {
		return nil, err
	}
	var endpoints []*dispatch.Endpoint
	for i, addr := range addrs {
		endpoint, err := dispatch.ListenTCP(addr, cfg.Backlog)
		// A name such as localhost may include an IP version that the host lacks.
		absent := errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.EAFNOSUPPORT)
		switch {
		case err == nil:
			endpoints = append(endpoints, endpoint)
		case !absent || i == len(addrs)-1 && len(endpoints) == 0:
			return endpoints, rootCause(err)
		}
	}
	return endpoints, nil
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
