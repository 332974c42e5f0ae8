package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// hangUp, at the end of a scripted reply, closes the connection.
const hangUp = "\x00hang up"

// patience bounds waits for things that happen at once unless the code is wrong.
const patience = 20 * time.Second

// A scripted server answers the handshake itself, and gives its handler each
// command, or each whole pipe. A command is its line, then "|" and its data line.
// After a refusal it repeats the refusal, as a real server executes nothing more.
type scripted struct {
	addr     string
	listener net.Listener
	handle   func(commands []string) string

	mu      sync.Mutex
	version string
	// wantsLogin refuses the first command of each connection.
	wantsLogin bool
	requests   [][]string
	conns      []net.Conn
	open       int
}

func serve(t testing.TB, handle func(commands []string) string) *scripted {
	return serveOn(t, listen(t, "127.0.0.1:0"), handle)
}

func listen(t testing.TB, addr string) net.Listener {
	l, err := net.Listen(networkOf(addr), addr)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func serveOn(t testing.TB, l net.Listener, handle func(commands []string) string) *scripted {
	s := &scripted{addr: l.Addr().String(), listener: l, handle: handle, version: "VERSION 1.15.0"}
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			s.locked(func() { s.conns, s.open = append(s.conns, c), s.open+1 })
			go s.converse(c)
		}
	}()
	t.Cleanup(s.stop)
	return s
}

// replying serves the replies in turn, with "," between lines.
func replying(t testing.TB, replies ...string) *scripted {
	next := make(chan string, len(replies))
	for _, reply := range replies {
		next <- reply
	}
	return serve(t, func(commands []string) string {
		select {
		case reply := <-next:
			return lines(reply)
		default:
			t.Errorf("an unexpected request: %q", commands)
			return hangUp
		}
	})
}

// always serves one reply to everything.
func always(t testing.TB, reply string) *scripted {
	return serve(t, func([]string) string { return lines(reply) })
}

func lines(reply string) string {
	reply = strings.ReplaceAll(reply, ",", "\r\n")
	if strings.HasSuffix(reply, hangUp) {
		return reply
	}
	return reply + "\r\n"
}

// holding serves a handler that blocks on each request until given its reply.
func holding(t testing.TB) (s *scripted, arrived <-chan []string, reply chan<- string) {
	requests, replies := make(chan []string, 16), make(chan string, 16)
	return serve(t, func(commands []string) string {
		requests <- commands
		select {
		case r := <-replies:
			return lines(r)
		case <-t.Context().Done():
			return hangUp
		}
	}), requests, replies
}

func (s *scripted) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *scripted) stop() {
	s.listener.Close()
	s.locked(func() {
		for _, c := range s.conns {
			c.Close()
		}
	})
}

func (s *scripted) received() (requests [][]string) {
	s.locked(func() { requests = slices.Clone(s.requests) })
	return requests
}

func (s *scripted) connections() (ever, open int) {
	s.locked(func() { ever, open = len(s.conns), s.open })
	return ever, open
}

func (s *scripted) converse(c net.Conn) {
	defer s.locked(func() { s.open-- })
	defer c.Close()
	in := bufio.NewReader(c)
	for first, refused := true, false; ; first = false {
		commands, reply := readRequest(in), ""
		switch {
		case commands == nil:
			return
		case commands[0] == "version":
			s.locked(func() {
				reply = lines(s.version)
				if first && s.wantsLogin {
					reply = "CLIENT_ERROR unauthenticated\r\n"
				}
			})
		case commands[0] == "sasl mech":
			reply = "CLIENT_ERROR unauthenticated\r\n" // As memcached answers.
		case refused:
			reply = "REPL_SLAVE\r\n"
		default:
			s.locked(func() { s.requests = append(s.requests, commands) })
			reply = s.handle(commands)
			refused = strings.Contains(reply, "SWITCHOVER") || strings.Contains(reply, "REPL_SLAVE")
		}
		reply, last := strings.CutSuffix(reply, hangUp)
		if _, err := io.WriteString(c, reply); err != nil || last {
			return
		}
	}
}

func readRequest(in *bufio.Reader) (commands []string) {
	readLine := func() string {
		line, _ := in.ReadString('\n')
		return strings.TrimSuffix(line, "\r\n")
	}
	withData := []string{"set ", "cas ", "lop insert", "sop insert", "sop exist", "mop delete", "bop mget", "bop smget"}
	for piped := true; piped; {
		command := readLine()
		if command == "" {
			return nil
		}
		piped = strings.HasSuffix(command, " pipe")
		if slices.ContainsFunc(withData, func(verb string) bool { return strings.HasPrefix(command, verb) }) {
			command += "|" + readLine()
		}
		commands = append(commands, command)
	}
	return commands
}

func connect(t testing.TB, cfg Config) *Client {
	t.Helper()
	if cfg.Timeout == 0 {
		cfg.Timeout = patience
	}
	c, err := New(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func connectTo(t testing.TB, servers ...*scripted) *Client {
	cfg := Config{Connections: 1}
	for _, s := range servers {
		cfg.Servers = append(cfg.Servers, s.addr)
	}
	return connect(t, cfg)
}

// connectListed returns a client to which the test plays ZooKeeper, with router.update.
func connectListed(t testing.TB, list listing) *Client {
	c := &Client{router: newRouter(Config{Connections: 1, Timeout: patience}.withDefaults())}
	c.router.watched = true
	c.router.update(list)
	t.Cleanup(func() { c.Close() })
	return c
}

func plain(servers ...*scripted) (members []zookeeper.Member) {
	for _, s := range servers {
		members = append(members, zookeeper.Member{Addr: s.addr, Hostname: "host"})
	}
	return members
}

// replicas lists a group. Its master may be nil.
func replicas(name string, master *scripted, slaves ...*scripted) (members []zookeeper.Member) {
	if master != nil {
		members = append(members, zookeeper.Member{Group: name, Role: zookeeper.Master, Addr: master.addr, Hostname: "host"})
	}
	for _, s := range slaves {
		members = append(members, zookeeper.Member{Group: name, Role: zookeeper.Slave, Addr: s.addr, Hostname: "host"})
	}
	return members
}

func oneGroup(master *scripted, slaves ...*scripted) listing {
	return listing{members: replicas("g", master, slaves...), replicated: true}
}

// keysOn returns n keys that c now sends to s.
func keysOn(c *Client, s *scripted, n int) (keys []string) {
	for i := 0; len(keys) < n && i < 100_000; i++ {
		if key := fmt.Sprint("k", i); c.Owner(key) == s.addr {
			keys = append(keys, key)
		}
	}
	return keys
}

func same(t testing.TB, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateErrors(), cmpopts.EquateComparable(BKey{})); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

// matches checks that err is each of the targets, and not both fates at once.
func matches(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("the error is %v, want %v", err, target)
		}
	}
	if _, several := err.(joinedErrors); !several && errors.Is(err, ErrNotExecuted) && errors.Is(err, ErrOutcomeUnknown) { //nolint:errorlint // Only the outermost counts.
		t.Errorf("the error claims both fates: %v", err)
	}
}

func eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

// background runs f, and returns a function that waits for its results.
func background[T any](f func() (T, error)) func() (T, error) {
	wait := sync.OnceValues(f)
	go wait() //nolint:errcheck // The caller collects it.
	return wait
}

func incrLater(ctx context.Context, c *Client, key string) func() (uint64, error) {
	return background(func() (uint64, error) { return c.Incr(ctx, key, 1) })
}

// awaitCalls waits until the only connection to s has n calls in the given state.
func awaitCalls(t testing.TB, c *Client, s *scripted, n int, state func(*conn) []*call) {
	t.Helper()
	eventually(t, fmt.Sprint(n, " calls were waiting"), func() bool {
		conn := c.router.view.Load().nodes[s.addr].slots[0].Load()
		if conn == nil {
			return false
		}
		conn.mu.Lock()
		defer conn.mu.Unlock()
		return len(state(conn)) == n
	})
}

func sent(c *conn) []*call   { return c.sent }
func queued(c *conn) []*call { return c.queued }
