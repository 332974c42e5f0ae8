package transcript

import (
	"bufio"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestEveryEmbeddedTranscriptLoads(t *testing.T) {
	names := slices.Concat(Names("memcached"), Names("arcus"))
	if !slices.Contains(names, "memcached/text.txt") || !slices.Contains(names, "arcus/random.txt.gz") {
		t.Fatalf("names: %q", names)
	}
	for _, name := range names {
		cases, err := Load(name)
		if err != nil {
			t.Error(err)
		}
		for _, c := range cases {
			if c.Name == "" || len(c.steps) == 0 {
				t.Errorf("%s: case %q has %d steps", name, c.Name, len(c.steps))
			}
		}
	}
}

func TestParseNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"# only this":         "no case",
		"=== a\n<?":           "line 2",
		"get k":               "not a transcript line",
		"> {n}":               "wildcard",
		"~ soon":              "seconds",
		"~ -1":                "seconds",
		"! closed\n> a":       "nothing can follow",
		"< {x*9999999999999}": "too long",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want %q", text, err, want)
		}
	}
}

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		text, line string
		want       bool
	}{
		{`a\x00\xff\r\n\\\{n}`, "a\x00\xff\r\n\\{n}", true},
		{`{x*3}y`, "xxxy", true},
		{`{x*3}`, "xxxx", false},
		{`t50{n} f`, "t5049 f", true},
		{`{n}`, "-7", true},
		{`{n}0`, "100", true},
		{`{n}`, "-", false},
		{`{n}`, "1a", false},
		{`{any}ERROR{any}`, "ERROR", true},
		{`{any}ERROR{any}`, "\xffCLIENT_ERROR\n x", true},
		{`{any}ERROR`, "ERRORS", false},
		{``, "a", false},
	} {
		p, err := expand(c.text)
		if err != nil || p.matches([]byte(c.line)) != c.want {
			t.Errorf("%q against %q: want %v (%v)", c.text, c.line, c.want, err)
		}
	}
}

// dialEcho connects to a server that repeats lines until it reads "quit".
func dialEcho(t *testing.T) net.Conn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	must.Succeed(t, err)
	t.Cleanup(func() { client.Close() })
	server, err := listener.Accept()
	must.Succeed(t, err)
	go func() {
		defer server.Close()
		for in := bufio.NewReader(server); ; {
			line, err := in.ReadString('\n')
			if err != nil || line == "quit\r\n" {
				return
			}
			if _, err := io.WriteString(server, line); err != nil {
				return
			}
		}
	}()
	return client
}

func parseOne(t *testing.T, text string) Case {
	cases, err := Parse(text)
	if err != nil || len(cases) != 1 {
		t.Fatalf("Parse(%q) = %d cases, %v", text, len(cases), err)
	}
	return cases[0]
}

func TestReplay(t *testing.T) {
	for text, fault := range map[string]string{
		"> a\n>\n< a\n<":               "",
		"\t>> a\\n\r\n > b\n< a\\nb":   "",
		"> {x*10000}\n< {x*10000}":     "",
		"> a\n> quit\n< a\n! closed":   "",
		"> quit\n> {x*9000}\n! closed": "",
		"> a\n< b":                     "line 2",
		"> a\n> b\n< a":                `unexpected "b\r\n"`,
		"> a\n> quit\n! closed":        `unexpected "a\r\n"`,
		"> quit\n< a":                  "no line end",
		"~ 1":                          "Advance is not set",
	} {
		for _, split := range []bool{false, true} {
			err := Replay(dialEcho(t), parseOne(t, text), Options{Split: split})
			if (err == nil) != (fault == "") || err != nil && !strings.Contains(err.Error(), fault) {
				t.Errorf("%q, split %v: got %v, want %q", text, split, err, fault)
			}
		}
	}
}

func TestAnOpenConnectionIsNotClosed(t *testing.T) {
	if Replay(dialEcho(t), parseOne(t, "! closed"), Options{Timeout: time.Millisecond}) == nil {
		t.Error("the case passed")
	}
}

func TestHooksRunInOrder(t *testing.T) {
	var calls []string
	err := Replay(dialEcho(t), parseOne(t, ">> ab\n~ 1.5\n>\n< ab"), Options{
		Split:   true,
		Pause:   func() { calls = append(calls, "pause") },
		Settle:  func() { calls = append(calls, "settle") },
		Advance: func(d time.Duration) { calls = append(calls, d.String()) },
	})
	if got := strings.Join(calls, " "); err != nil || got != "pause pause settle 1.5s pause pause" {
		t.Errorf("calls %q, error %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("=== a\n> x\\x00{y*3}\n~ 0.1\n< {n} {any}\n! closed\n")
	f.Fuzz(func(t *testing.T, text string) {
		if cases, err := Parse(text); (err == nil) != (len(cases) > 0) {
			t.Errorf("%d cases, error %v", len(cases), err)
		}
	})
}
