package main

import (
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func TestMain(m *testing.M) { quivertest.Main(m) }

// shell runs quiverctl with an environment of its own.
type shell struct {
	*testing.T
	env map[string]string
}

func shellFor(t *testing.T, server string) shell {
	return shell{t, map[string]string{"QUIVERCTL_SERVER": server, "QUIVERCTL_TIMEOUT": "1m"}}
}

func (s shell) run(args ...string) (string, error) {
	var output strings.Builder
	err := run(s.Context(), args, func(name string) string { return s.env[name] }, &output)
	return output.String(), err
}

func (s shell) output(args ...string) string {
	s.Helper()
	output, err := s.run(args...)
	if err != nil {
		s.Fatalf("%q: %v", args, err)
	}
	return output
}

// prints compares lines in any order.
func (s shell) prints(line string, want ...string) {
	s.Helper()
	got := strings.FieldsFunc(s.output(strings.Split(line, " ")...), func(r rune) bool { return r == '\n' })
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		s.Errorf("%s: got %.500q, want %.500q", line, got, want)
	}
}

func (s shell) matches(output string, patterns ...string) {
	s.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^` + strings.ReplaceAll(pattern, " ", " +") + `$`).MatchString(output) {
			s.Errorf("no line is %q in:\n%s", pattern, output)
		}
	}
}

func (s shell) fails(want string, args ...string) {
	s.Helper()
	if output, err := s.run(args...); err == nil || !strings.Contains(err.Error(), want) || output != "" {
		s.Errorf("%q: output %q and error %v, want only an error with %q", args, output, err, want)
	}
}

func (s shell) decode(value any, args ...string) {
	s.Helper()
	if err := json.Unmarshal([]byte(s.output(append(args, "--json")...)), value); err != nil {
		s.Fatal(err)
	}
}

func (s shell) store(keys ...string) {
	s.Helper()
	var request strings.Builder
	for _, key := range keys {
		fmt.Fprintf(&request, "set %s 0 0 1 noreply\r\nv\r\n", key)
	}
	s.send(request.String())
}

func numbered(prefix string, count int) (keys []string) {
	for i := range count {
		keys = append(keys, fmt.Sprint(prefix, i))
	}
	return keys
}

// send sends requests that have no reply.
func (s shell) send(requests string) {
	s.Helper()
	texttest.Dial(s, s.env["QUIVERCTL_SERVER"]).Expect(requests+"mn", "MN")
}

func TestKeysAndFlushPrefixAgreeOnWhatAPrefixIs(t *testing.T) {
	s := shellFor(t, quivertest.Start(t).Addr)
	long := strings.Repeat("*", 200)
	s.store("user:1", "user:2:cart", "users:1", "user", ":x", "u*:1", long+":1", long+"x:1")
	s.send("ms dXNlcjphIGI= 1 b q\r\nv\r\nlop create list:1 0 0 0 noreply\r\n") // The first is "user:a b".

	s.prints("keys --prefix user", "user:1", "user:2:cart", "user%3Aa%20b")
	s.prints("keys --prefix u*:", "u*:1")
	s.prints("keys --prefix "+long, long+":1")
	s.prints("keys --prefix <null>", "user", ":x")
	s.prints("keys user*:?", "user:1", "users:1")
	s.matches(s.output("keys", "--long", "list*"), `list never \d+ B \d+s list:1`)
	s.prints("keys --json list*", `{"key":"list:1","type":"list","ttl":0}`)

	s.prints("flush-prefix user --delay 1h", "user will be flushed in 1h0m0s")
	s.prints("flush-prefix user:", "flushed user")
	s.prints("flush-prefix user --json", `{"delay_seconds":0,"found":false,"prefix":"user"}`)
	s.prints("flush-prefix <null>", "flushed <null>")
	s.prints("keys u*", "users:1", "u*:1")
	s.fails("in no cluster", "flush", "--cluster")
	s.prints("flush --delay 1h --json", `{"cluster":false,"delay_seconds":3600}`)
	s.prints("keys u*", "users:1", "u*:1")
	s.prints("flush", "flushed "+s.env["QUIVERCTL_SERVER"])
	s.prints("keys")
}

func TestKeysFollowsTheCursorToTheEndOrTheLimit(t *testing.T) {
	s := shellFor(t, quivertest.Start(t).Addr)
	var keys []string
	for i := range 9000 {
		keys = append(keys, fmt.Sprint("k", i))
	}
	s.store(keys...)
	s.prints("keys", keys...)
	s.prints("keys k8999", "k8999")
	if lines := strings.Count(s.output("keys", "--limit", "2500"), "\n"); lines != 2500 {
		t.Errorf("%d lines", lines)
	}
}

func TestKeysStayText(t *testing.T) {
	s := shellFor(t, quivertest.Start(t).Addr)
	s.store("\u009b2J:1", "\xff", `"quoted"`, "화살통")
	s.prints("keys", `"\u009b2J:1"`, `"\xff"`, `"\"quoted\""`, "화살통")
	s.prints("keys --json *J:1", `{"key":"\u009b2J:1","type":"kv","ttl":0}`)
	s.prints("keys --json ?", `{"key":"\ufffd","key_base64":"/w==","type":"kv","ttl":0}`)
	for _, args := range [][]string{{"stats", "prefixes"}, {"top", "-n1", "-i10ms"}} {
		if output := s.output(args...); !strings.Contains(output, `"\u009b2J"`) {
			t.Errorf("%q:\n%q", args, output)
		}
	}
}

func TestBadArgumentsChangeNothing(t *testing.T) {
	s := shellFor(t, quivertest.Start(t).Addr)
	s.store("a:b:c")
	s.fails("one word", "flush-prefix", "x\r\nflush_all")
	s.fails("one word", "flush-prefix", "a 5")
	s.fails("one word", "flush-prefix", ":")
	s.fails("first colon", "flush-prefix", "a:b")
	s.fails("30 days", "flush-prefix", "a", "--delay", "721h")
	s.fails("whole seconds", "flush-prefix", "a", "--delay", "500ms")
	s.fails("one word", "stats", "\nflush_all")
	s.fails("ERROR", "stats", "nonesuch")
	s.fails("one word", "keys", "a\nflush_all")
	s.fails("4 stars", "keys", "*a*b*c*d*")
	s.fails("not both", "keys", "a*", "--prefix", "a")
	s.fails("empty", "keys", "--prefix", "")
	s.fails("--interval", "top", "-i", "0")
	s.fails("--timeout", "stats", "--timeout", "0")
	s.prints("keys", "a:b:c")
	s.env["QUIVERCTL_TLS"] = "perhaps"
	s.fails("QUIVERCTL_TLS", "stats")
}

func TestStatsAndTopOverAUnixSocket(t *testing.T) {
	server := quivertest.Prepare(t, "-s", "socket", "-t", "2").Start()
	s := shellFor(t, filepath.Join(server.Dir, "socket"))
	s.store("small:1", "big:1", "big:2")
	var stats struct {
		Items   int `json:"curr_items"`
		Version string
	}
	s.decode(&stats, "stats")
	if stats.Items != 3 || !strings.HasPrefix(stats.Version, "1.6.") {
		t.Errorf("stats: %+v", stats)
	}
	var frame struct {
		Items    int
		Latency  struct{ Median, Slowest float64 } `json:"latency_seconds"`
		Workers  []any
		Prefixes []struct{ Prefix string }
		Notes    map[string]string
	}
	s.decode(&frame, "top", "-n1", "-i10ms")
	if frame.Items != 3 || frame.Latency.Median <= 0 || frame.Latency.Slowest < frame.Latency.Median ||
		len(frame.Workers) != 2 || fmt.Sprint(frame.Prefixes) != "[{big} {small}]" || frame.Notes != nil {
		t.Errorf("top: %+v", frame)
	}
	s.prints("stats reset", "result  RESET")
}

func TestLoginOverMutualTLS(t *testing.T) {
	cert, key := quivertest.Certificate(t)
	users := quivertest.File(t, "ann:a secret\n[read-only]\nbob:other\n")
	s := shellFor(t, quivertest.Start(t, "-Y", users, "-Z", "-o", "ssl_verify_mode=2,ssl_chain_cert="+cert+",ssl_key="+key+",ssl_ca_cert="+cert).Addr)
	s.fails("unknown authority", "stats", "--tls")
	s.env["QUIVERCTL_TLS_CA"], s.env["QUIVERCTL_TLS_CERT"], s.env["QUIVERCTL_TLS_KEY"] = cert, cert, key
	s.fails("elsewhere", "stats", "--tls-server-name", "elsewhere")
	s.fails("log in with --user", "stats")
	s.fails("needs a password", "stats", "-u", "ann")

	s.env["QUIVERCTL_PASSWORD"] = "other"
	s.fails("authentication failure", "stats", "-u", "ann")
	s.prints("flush-prefix <null> -u ann --password-file "+quivertest.File(t, " \r\na secret\r\n\t\r\n"), "flushed <null>")
	s.fails("is in UTF-16", "stats", "-u", "ann", "--password-file", quivertest.File(t, "\xff\xfea\x00"))
	s.fails("ends with white space", "stats", "-u", "ann", "--password-file", quivertest.File(t, "a secret \n"))
	s.fails("denied", "flush-prefix", "<null>", "-u", "bob")
	if output := s.output("top", "-n1", "-i10ms", "-u", "bob"); strings.Count(output, "not available") != 1 {
		t.Errorf("a read-only user should lack the hot keys alone:\n%s", output)
	}
}

func TestANeedlessLoginStoresNothing(t *testing.T) {
	for _, flags := range [][]string{nil, {"--dialect", "arcus", "-g", "8"}} {
		address := quivertest.Start(t, flags...).Addr
		s := shellFor(t, address)
		s.env["QUIVERCTL_PASSWORD"] = "secret"
		s.prints("keys -u ann")
		if sets := texttest.Dial(t, address).Stats().Get("cmd_set"); sets != "0" {
			t.Errorf("%q: the server has counted %q sets", flags, sets)
		}
	}
}

func TestASilentServerTimesOut(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	defer listener.Close()
	shellFor(t, listener.Addr().String()).fails("timeout", "stats", "--timeout", "20ms")
}
