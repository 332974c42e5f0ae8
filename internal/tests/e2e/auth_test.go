package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

// requireLogin gives a server the users admin and reader, in both protocols.
func requireLogin(t *testing.T) func(*config.Config, *server.Options) {
	return func(cfg *config.Config, opts *server.Options) {
		cfg.AuthFile, cfg.TextAuth, cfg.SASL = filepath.Join(t.TempDir(), "users"), true, true
		err := os.WriteFile(cfg.AuthFile, []byte("admin:admin-secret\n[read-only]\nreader:reader-secret\n"), 0o600)
		if err == nil {
			opts.Users, err = auth.Load(cfg.AuthFile)
		}
		must.Succeed(t, err)
	}
}

func textLogin(user string) string {
	return fmt.Sprintf("set login 0 0 %d\r\n%s %[2]s-secret\r\n", 2*len(user)+len(" -secret"), user)
}

// guarded is a server that needs a login and forbids nothing else. It holds an
// item of each type, and one whose key no command of these tests names.
type guarded struct {
	*servertest.Server
	t *testing.T
}

const unlistedKey = "p:unlisted"

func startGuarded(t *testing.T) guarded {
	g := guarded{t: t, Server: servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		requireLogin(t)(cfg, opts)
		cfg.AllowShutdown, cfg.DumpDir = true, t.TempDir()
	})}
	g.fill()
	return g
}

// say sends everything, and returns everything that comes back.
func (g guarded) say(requests string) string {
	g.t.Helper()
	c := g.Dial()
	defer c.Close()
	c.Send(requests)
	c.CloseWrite()
	replies, err := io.ReadAll(c)
	if err != nil {
		g.t.Fatalf("%q: %v", requests, err)
	}
	return string(replies)
}

func (g guarded) fill() {
	g.say(textLogin("admin") + "flush_all\r\nset k 0 900 1\r\n7\r\nset " + unlistedKey + " 0 0 1\r\n7\r\n" +
		"lop insert l 0 1 create 0 0 0\r\n1\r\nlop insert l 0 1\r\n1\r\nsop insert s 1 create 0 0 0\r\n1\r\n" +
		"mop insert m 1 1 create 0 0 0\r\n7\r\nbop insert b 1 1 create 0 0 0\r\n7\r\n")
}

var lastingStats = regexp.MustCompile(`STAT (curr_items|total_items) \d+`)

// state describes all that a client could change.
func (g guarded) state() string {
	state := g.say(textLogin("admin") + "mg k v t c f\r\nmg " + unlistedKey + " v c\r\nlop get l 0..-1\r\nsop get s 0\r\nmop get m 0 0\r\nbop get b 0..9\r\n" +
		"getattr l\r\ngetattr s\r\ngetattr m\r\ngetattr b\r\nstats settings\r\nstats scrub\r\nstats dump\r\ncmdlog stats\r\nlqdetect stats\r\n")
	select {
	case <-g.ShutdownRequested():
		state += "shutting down"
	default:
	}
	return state + fmt.Sprint(lastingStats.FindAllString(g.say(textLogin("admin")+"stats\r\n"), -1))
}

// forms returns every usage line of the verb tables, by way of "help".
func (g guarded) forms() (forms []string) {
	help := func(topic string) []string {
		reply := strings.TrimPrefix(g.say(textLogin("admin")+"help "+topic+"\r\n"), "STORED\r\n")
		return strings.Split(strings.TrimSpace(reply), "\n")
	}
	for topic := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(help("")[0], "usage: help "), "|<command>"), "|") {
		forms = append(forms, help(topic)...)
	}
	for _, group := range report.Groups() {
		forms = append(forms, "stats "+group+" [on|off|dump|1] [0]")
	}
	for _, name := range strings.Fields(help("config")[1])[1:] {
		forms = append(forms, "config "+name+" [1|20|2000|60000|on|off]")
	}
	if !slices.Contains(forms, "version") {
		g.t.Fatalf("help has changed its form: %q", forms)
	}
	return forms
}

var (
	innermostOption = regexp.MustCompile(`\[[^][]*\]`)
	placeholder     = regexp.MustCompile(`<[^>]*>(\.\.\.)?`)
	// placeholders has what may stand for each. Any other becomes 1.
	placeholders = map[string]string{
		"<flag>...": "v|T5|N5|I|q|R9999|E5|D1|x|MA", "<name>": "expiretime", "<value>...": "5", "<prefix>": "p", "<MiB>": "32",
		"<path>": "file", "<glob>": "*", "<cursor>": "0", "<n>": "100", "<eflag>": "0x01", "<hex>": "0x01", "<bitop>": "&",
		"<overflowaction>": "error", "<bkey>": "1|1|2", "<field>": "1|1|2",
	}
	ownKeys = map[string]string{"lop": "l", "sop": "s", "mop": "m", "bop": "b"}
)

// instances returns commands that follow a usage line, with their data lines.
func instances(form string) (commands []string) {
	random := rand.New(rand.NewPCG(1, 0))
	oneOf := func(choices string) string {
		split := strings.Split(choices, "|")
		return split[random.IntN(len(split))]
	}
	key := cmp.Or(ownKeys[strings.Fields(form)[0]], "k")
	for range 30 {
		line := form
		for strings.Contains(line, "[") {
			line = innermostOption.ReplaceAllStringFunc(line, func(option string) string {
				return option[1 : len(option)-1][:(len(option)-2)*random.IntN(2)]
			})
		}
		words, data := strings.Fields(line), ""
		for i := range words {
			words[i] = placeholder.ReplaceAllStringFunc(oneOf(words[i]), func(name string) string {
				switch name {
				case "<key>", "<key>...":
					return oneOf(key + "|" + key + "|absent")
				case "<bytes>", "<lenfields>":
					data = oneOf("1|2") + "\r\n"
				case "<lenkeys>":
					data = key + "\r\n"
				}
				return oneOf(cmp.Or(placeholders[name], "1"))
			})
		}
		commands = append(commands, strings.Join(words, " ")+"\r\n"+data)
	}
	slices.Sort(commands)
	return slices.Compact(commands)
}

// binaryRequests returns an opcode with each set of parts that any opcode has.
func binaryRequests(opcode byte) (requests []binarytest.Packet) {
	const counting = "\x00\x00\x00\x00\x00\x00\x00\x01" + "\x00\x00\x00\x00\x00\x00\x00\x01" + "\x00\x00\x00\x05"
	for _, p := range []binarytest.Packet{
		{}, {Extras: counting[:4]}, {Key: "k"}, {Key: "k", Value: "1"}, {Key: "k", Extras: counting[16:]},
		{Key: "k", Extras: counting}, {Key: "k", Extras: counting[:8], Value: "1"}, {Key: "absent", Extras: counting[:8], Value: "1"},
		{Key: "cachedump 1 0"}, {Key: "detail on"},
	} {
		p.Opcode = opcode
		requests = append(requests, p)
	}
	return requests
}

func TestNothingWorksWithoutALogin(t *testing.T) {
	g := startGuarded(t)
	before := g.state()
	for _, form := range g.forms() {
		for reply := range strings.Lines(g.say(strings.Join(instances(form), ""))) {
			if !strings.HasPrefix(reply, "CLIENT_ERROR ") && !strings.HasPrefix(reply, "AUTH_ERROR ") && form != "sasl mech" {
				t.Errorf("%s: %q", form, reply)
			}
		}
	}
	for opcode := range 256 {
		for _, request := range binaryRequests(byte(opcode)) {
			reply, err := binarytest.ReadReply(strings.NewReader(g.say(request.Request())))
			if err != nil || reply.Status == 0 && opcode != binarytest.Version && opcode != binarytest.ListMechanisms {
				t.Errorf("%+v: %+v, %v", request, reply, err)
			}
		}
	}
	if after := g.state(); after != before {
		t.Errorf("before: %s\nafter: %s", before, after)
	}
}

func TestNothingIsAllocatedWithoutALogin(t *testing.T) {
	g := startGuarded(t)
	for _, request := range []string{
		"set k 0 0 900000\r\n", "ms k 900000\r\n", "lop insert l 0 9000\r\n", "mget 900000 9000\r\n",
		binarytest.Store(binarytest.Set, "k", strings.Repeat("v", 900_000)).Request()[:100],
		binarytest.Login("admin", strings.Repeat("v", 900_000)).Request()[:100],
	} {
		c := g.Dial()
		c.Send(request)
		if _, err := c.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		if pins, extra := g.Engine.Stats().Pins, g.Buffers.ExtraBytes(); pins != 0 || extra != 0 {
			t.Errorf("%.30q holds %d pins and %d bytes", request, pins, extra)
		}
	}
}

// try runs every command as a user, and returns the forms that changed something or listed a key.
func (g guarded) try(user string, include func(form string) bool) (effective []string) {
	before := g.state()
	judge := func(form, replies string) {
		if g.state() != before || strings.Contains(replies, "unlisted") {
			effective = append(effective, form)
			g.fill()
			before = g.state()
		}
	}
	for _, form := range g.forms() {
		if include(form) {
			var replies string
			for _, command := range instances(form) {
				replies += g.say(textLogin(user) + command)
			}
			judge(form, replies)
		}
	}
	for opcode := range 256 {
		var replies string
		for _, request := range binaryRequests(byte(opcode)) {
			reply := g.say(binarytest.Login(user, user+"-secret").Request() + request.Request())
			if strings.HasSuffix(reply, "Unknown command") {
				break
			}
			replies += reply
		}
		if replies != "" {
			judge(fmt.Sprintf("opcode %#02x", opcode), replies)
		}
	}
	return effective
}

func TestAReaderChangesAndListsNothing(t *testing.T) {
	g := startGuarded(t)
	for _, form := range g.try("reader", func(string) bool { return true }) {
		t.Errorf("a reader may use %s", form)
	}
	want := "STORED\r\nVALUE k 0 1\r\n7\r\nEND\r\nVA 1\r\n7\r\nCOUNT=1\r\nCLIENT_ERROR permission denied\r\n"
	if got := g.say(textLogin("reader") + "get k\r\nmg k v\r\nbop count b 0..9\r\nwatch\r\n"); got != want {
		t.Errorf("a reader got %q", got)
	}
}

// The test above means something only if the same commands do work for the full role.
func TestTheCommandsTriedOnAReaderWorkForAnAdmin(t *testing.T) {
	harmful := regexp.MustCompile(`^(config|shutdown|watch|dump|scrub|cmdlog|lqdetect|cache_memlimit)`)
	effective := startGuarded(t).try("admin", func(form string) bool { return !harmful.MatchString(form) })
	for want := range strings.SplitSeq("set ,add ,append ,gat ,incr ,touch ,delete ,mg ,ms ,md ,ma ,setattr ,flush_all,flush_prefix,scan key,"+
		"lru_crawler metadump,lop get,lop insert,sop delete,mop update,bop incr,bop create,"+
		"opcode 0x01,opcode 0x02,opcode 0x04,opcode 0x05,opcode 0x08,opcode 0x0e,opcode 0x1c,opcode 0x24", ",") {
		if !slices.ContainsFunc(effective, func(form string) bool { return strings.HasPrefix(form, want) }) {
			t.Errorf("%q had no effect", want)
		}
	}
}

func TestNoPasswordReachesTheLog(t *testing.T) {
	var log capturedLog
	g := guarded{t: t, Server: servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		requireLogin(t)(cfg, opts)
		cfg.Verbosity, opts.Log = 3, zerolog.New(&log)
	})}
	g.say(textLogin("nobody") + "admin admin-secret\r\n" + textLogin("reader") + "reader reader-secret\r\nget logged\r\n")
	g.say(binarytest.Login("admin", "wrong-secret").Request() + binarytest.Login("admin", "admin-secret").Request())
	if text := log.text(); bytes.Contains(text, []byte("secret")) || !bytes.Contains(text, []byte("get logged")) {
		t.Errorf("%s", text)
	}
}
