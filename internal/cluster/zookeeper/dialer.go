package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	// LookupTimeout bounds one question to DNS. It lets the resolver, which waits
	// 5 s for a name server by default, try a second one.
	LookupTimeout = 10 * time.Second
	// lookupWait is how long a round with no address left waits for DNS. A later
	// answer serves the next round.
	lookupWait = time.Second
)

// dialer chooses and dials the servers of one session. The library's own choice
// resolves names only once, fails if any does not resolve, and cannot change its list.
//
// A round tries every address of every server once. Names are looked up in the
// background at the start of each round, so a slow one delays no other.
type dialer struct {
	lookup func(ctx context.Context, host string) ([]string, error)
	ctx    context.Context
	cancel context.CancelFunc
	// answered is signalled when a lookup ends.
	answered chan struct{}
	// triedAll is closed when a round has failed that left no server out.
	triedAll      chan struct{}
	closeTriedAll func()

	mu      sync.Mutex
	servers []*server
	tried   map[string]bool // The addresses of this round; nil between rounds.
	pause   bool            // The last round has failed.
	timeout time.Duration   // The session timeout, once granted, or else the one to ask for.
	socket  net.Conn        // The latest one that was opened,
	current target          // and where it leads.
	failure error
}

// server is an entry of the ensemble's list. The dialer's lock guards it.
type server struct {
	name string // host:port
	// addresses are the last that DNS gave. They outlast an outage of DNS.
	addresses           []string
	resolving, resolved bool
}

// target is one address of a server.
type target struct{ name, address string }

func newDialer(servers []string, timeout time.Duration) *dialer {
	d := &dialer{lookup: net.DefaultResolver.LookupHost, timeout: timeout, answered: make(chan struct{}, 1), triedAll: make(chan struct{})}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.closeTriedAll = sync.OnceFunc(func() { close(d.triedAll) })
	d.setServers(servers)
	return d
}

// setServers replaces the list, and ends a connection to a server that is not in it.
func (d *dialer) setServers(names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	names = zk.FormatServers(names)
	if slices.EqualFunc(names, d.servers, func(name string, s *server) bool { return name == s.name }) {
		return // This keeps the addresses that are known.
	}
	d.servers, d.tried = nil, nil
	for _, name := range names {
		d.servers = append(d.servers, &server{name: name})
	}
	if d.socket != nil && !slices.Contains(names, d.current.name) {
		_ = d.socket.Close() // The library may have closed it.
	}
}

func (d *dialer) moveOn() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.socket != nil && (len(d.servers) > 1 || len(d.servers) == 1 && len(d.servers[0].addresses) > 1) {
		_ = d.socket.Close() // The library may have closed it.
	}
}

// Init, Next, Connected and Len make a zk.HostProvider.
func (d *dialer) Init([]string) error { return nil }

// Next asks for the library's pause of a second after a failed round. The name is
// only for the library's log, since dial chooses the address.
func (d *dialer) Next() (name string, pause bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	pause, d.pause = d.pause || d.ctx.Err() != nil, false
	return "ZooKeeper", pause
}

func (d *dialer) Connected() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tried = nil
}

func (d *dialer) Len() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.servers)
}

// dial goes on with the round until an address takes a connection. If the
// handshake then fails, the library calls it again.
func (d *dialer) dial(network, _ string, timeout time.Duration) (net.Conn, error) {
	for waited := false; d.ctx.Err() == nil; {
		next, resolving := d.choose()
		switch {
		case next.address != "":
			socket, err := (&net.Dialer{Timeout: timeout}).DialContext(d.ctx, network, next.address)
			if err == nil {
				return d.adopt(socket, next)
			}
			d.fail(err)
		case resolving && !waited:
			select {
			case <-d.answered:
			case <-d.ctx.Done():
			case <-time.After(lookupWait):
				waited = true
			}
		default:
			d.endRound()
			return nil, d.lastFailure()
		}
	}
	return nil, net.ErrClosed
}

// choose picks at random an address that this round has not tried, if there is
// one. The address of the last connection comes last: its server may be frozen.
func (d *dialer) choose() (next target, resolving bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.tried == nil {
		d.startRound()
	}
	var untried []target
	for _, s := range d.servers {
		resolving = resolving || s.resolving
		for _, address := range s.addresses {
			if !d.tried[address] {
				untried = append(untried, target{s.name, address})
			}
		}
	}
	if len(untried) == 0 {
		return target{}, resolving
	}
	i := rand.IntN(len(untried))
	if untried[i] == d.current && len(untried) > 1 {
		untried = slices.Delete(untried, i, i+1)
		i = rand.IntN(len(untried))
	}
	d.tried[untried[i].address] = true
	return untried[i], resolving
}

// startRound needs mu.
func (d *dialer) startRound() {
	d.tried = map[string]bool{}
	for _, s := range d.servers {
		host, _, _ := net.SplitHostPort(s.name)
		switch {
		case host == "" || net.ParseIP(host) != nil: // Dialling explains a malformed entry.
			s.addresses, s.resolved = []string{s.name}, true
		case !s.resolving:
			s.resolving = true
			go d.resolve(s)
		}
	}
}

func (d *dialer) resolve(s *server) {
	ctx, cancel := context.WithTimeout(d.ctx, LookupTimeout)
	defer cancel()
	host, port, _ := net.SplitHostPort(s.name)
	ips, err := d.lookup(ctx, host)

	d.mu.Lock()
	defer d.mu.Unlock()
	s.resolving, s.resolved = false, true
	d.failure = cmp.Or(err, d.failure)
	if dnsErr, ok := errors.AsType[*net.DNSError](err); err == nil || ok && dnsErr.IsNotFound {
		s.addresses = nil
		for _, ip := range ips {
			s.addresses = append(s.addresses, net.JoinHostPort(ip, port))
		}
	}
	signal(d.answered)
}

// endRound notes a failed round. A lookup may have ended since the last choice.
func (d *dialer) endRound() {
	d.mu.Lock()
	defer d.mu.Unlock()
	leftOut := func(s *server) bool {
		return !s.resolved || slices.ContainsFunc(s.addresses, func(address string) bool { return !d.tried[address] })
	}
	if !slices.ContainsFunc(d.servers, leftOut) {
		d.closeTriedAll()
	}
	d.tried, d.pause = nil, true
}

// adopt refuses a socket that close or setServers has overtaken.
func (d *dialer) adopt(socket net.Conn, to target) (net.Conn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil || !slices.ContainsFunc(d.servers, func(s *server) bool { return s.name == to.name }) {
		_ = socket.Close()
		return nil, net.ErrClosed
	}
	d.socket, d.current = socket, to
	return &handshakeConn{Conn: socket, dialer: d}, nil
}

func (d *dialer) fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = err
}

func (d *dialer) lastFailure() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return cmp.Or(d.failure, errors.New("no answer"))
}

func (d *dialer) sessionTimeout() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.timeout
}

func (d *dialer) setSessionTimeout(granted time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timeout = granted
}

// latest describes the last connection that was opened.
func (d *dialer) latest() (server, localIP string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.socket != nil {
		localIP, _, _ = net.SplitHostPort(d.socket.LocalAddr().String())
	}
	return d.current.name, localIP
}

// close ends the connection, and refuses every later dial.
func (d *dialer) close() {
	d.cancel()
	d.setServers(nil)
}

// signal fills a channel of one place, unless it is full.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
