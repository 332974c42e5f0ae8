package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	loopback    = "127.0.0.1"
	defaultPort = 11211
	// As in memcached, port 0 is off and port -1 lets the kernel choose.
	portOff = 0
	anyPort = -1
	// maxSocketPathBytes is the size of sun_path less its terminator.
	maxSocketPathBytes = 107
)

var (
	portNumber = between(anyPort, math.MaxUint16)
	securities = map[string]Security{"notls": Plain, "btls": BasicTLS, "mtls": MutualTLS}
	// addressPrefixes matches what may precede a host: protection, protocol and tag.
	addressPrefixes = regexp.MustCompile(`^(?:(notls|btls|mtls):)?(?:proto\[([^]]*)\]:)?(tag(?:\[[^]]+\]|_[^_]+_):)?`)
)

// endpoint is one entry of -l, with the other flags filled in.
type endpoint struct {
	host     string
	port     *int
	protocol Protocol
	security Security
}

func addAddresses(p *parser, list string) error {
	before := len(p.addresses)
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ';' }) {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			p.addresses = append(p.addresses, entry)
		}
	}
	if len(p.addresses) == before {
		return errors.New("needs an address")
	}
	return nil
}

func (p *parser) finishListeners() error {
	p.Config.Listeners = nil
	if p.socketPath != "" {
		return p.listenOnSocket()
	}
	if len(p.addresses) == 0 {
		p.addresses = []string{loopback}
		p.notice("listening on loopback only; use -l or QUIVER_LISTEN to serve other hosts")
	}
	udpPort := valueOr(p.udpPort, portOff)
	tcpPort := valueOr(p.tcpPort, defaultPort)
	if p.tcpPort == nil && udpPort != portOff {
		tcpPort = udpPort
	}
	for _, entry := range p.addresses {
		e, err := p.parseEndpoint(entry)
		if err != nil {
			return fmt.Errorf("listening on %q: %w", entry, err)
		}
		p.listen("tcp", e, tcpPort)
		p.listen("udp", e, p.safeUDPPort(e, udpPort))
	}
	if len(p.Config.Listeners) == 0 {
		p.notice("no client can connect: TCP and UDP are both off, and there is no -s")
	}
	return nil
}

func (p *parser) listenOnSocket() error {
	if p.Config.TLS.Enabled {
		return errors.New("-Z cannot be combined with -s: a unix socket carries no TLS")
	}
	if len(p.socketPath) > maxSocketPathBytes {
		return fmt.Errorf("-s: a socket's path is at most %d bytes long", maxSocketPathBytes)
	}
	protocol, err := p.protocolFor(p.protocol)
	p.Config.Listeners = []Listener{{Network: "unix", Address: p.socketPath, Protocol: protocol}}
	return err
}

// safeUDPPort keeps UDP from opening a way around a login or TLS.
func (p *parser) safeUDPPort(e endpoint, port int) int {
	if port == portOff || p.Config.AuthFile == "" && e.security == Plain {
		return port
	}
	p.notice("UDP stays off on %q: it can carry neither a login nor TLS", e.host)
	return portOff
}

func (p *parser) listen(network string, e endpoint, port int) {
	if port == portOff {
		return
	}
	address := net.JoinHostPort(e.host, strconv.Itoa(max(valueOr(e.port, port), 0)))
	l := Listener{Network: network, Address: address, Protocol: e.protocol, Security: e.security}
	if !slices.Contains(p.Config.Listeners, l) {
		p.Config.Listeners = append(p.Config.Listeners, l)
	}
}

func (p *parser) parseEndpoint(entry string) (e endpoint, err error) {
	match := addressPrefixes.FindStringSubmatch(entry)
	securityName, protocolName, tag := match[1], match[2], match[3]
	switch {
	case securityName != "" && !p.Config.TLS.Enabled:
		return e, fmt.Errorf("%s: needs -Z", securityName)
	case securityName != "":
		e.security = securities[securityName]
	case p.Config.TLS.Enabled:
		e.security = TLS
	}
	asked := p.protocol
	if protocolName != "" {
		named, err := oneOf(protocols)(protocolName)
		if err != nil {
			return e, err
		}
		asked = &named
	}
	if e.protocol, err = p.protocolFor(asked); err != nil {
		return e, err
	}
	if tag != "" {
		p.ignore("listener tags")
	}
	e.host, e.port, err = splitHostPort(entry[len(match[0]):])
	return e, err
}

// protocolFor narrows a listener to the protocol in which its clients can log in.
func (p *parser) protocolFor(asked *Protocol) (Protocol, error) {
	switch c := &p.Config; {
	case c.SASL == c.TextAuth:
		return valueOr(asked, AnyProtocol), nil
	case c.SASL && valueOr(asked, Binary) != Binary:
		return 0, errors.New("-S alone allows only the binary protocol; add -Y for text logins")
	case c.SASL:
		return Binary, nil
	case valueOr(asked, Text) == Binary:
		return 0, errors.New("-Y alone allows only the text protocol; add -S for binary logins")
	}
	return Text, nil
}

// splitHostPort reads host, host:port, v6, [v6] and [v6]:port. The host * becomes empty.
func splitHostPort(text string) (host string, port *int, err error) {
	unbracketed := text
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		unbracketed = text[1 : len(text)-1]
	}
	if _, err := netip.ParseAddr(unbracketed); err == nil && !strings.ContainsAny(unbracketed, "[]") {
		return unbracketed, nil, nil
	}
	host = text
	if strings.Contains(text, ":") {
		var digits string
		if host, digits, err = net.SplitHostPort(text); err != nil {
			return "", nil, errors.New("want host, host:port or [IPv6]:port")
		}
		n, err := portNumber(digits)
		if err != nil {
			return "", nil, fmt.Errorf("port: %w", err)
		}
		port = &n
	}
	if host == "" || strings.ContainsAny(host, " \t[]") {
		return "", nil, errors.New("want a host name, an address, or * for every interface")
	}
	if host == "*" {
		host = ""
	}
	return host, port, nil
}
