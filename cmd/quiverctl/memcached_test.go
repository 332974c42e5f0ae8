//go:build integration

package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// startMemcached returns the address of a real memcached, on a port that it has chosen.
func startMemcached(t *testing.T, flags ...string) string {
	t.Helper()
	portFile := filepath.Join(t.TempDir(), "ports")
	cmd := exec.Command("memcached", append([]string{"-u", "root", "-l", "127.0.0.1", "-p", "-1", "-U", "0", "-t", "2"}, flags...)...)
	cmd.Env, cmd.SysProcAttr = []string{"MEMCACHED_PORT_FILENAME=" + portFile}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must.Succeed(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	var port int
	wait.Until(t, "memcached listens", func() bool {
		ports, _ := os.ReadFile(portFile)
		_, err := fmt.Sscanf(string(ports), "TCP INET: %d\n", &port)
		return err == nil
	})
	return fmt.Sprint("127.0.0.1:", port)
}

// setInBinary stores the value "binary" with the flags 9, for an hour.
func setInBinary(t *testing.T, address, key string) {
	t.Helper()
	const extras, value = "\x00\x00\x00\x09\x00\x00\x0e\x10", "binary"
	header := [24]byte{0: 0x80, 1: 1, 3: byte(len(key)), 4: byte(len(extras))}
	binary.BigEndian.PutUint32(header[8:], uint32(len(extras+key+value)))
	c := texttest.Dial(t, address)
	c.Send(string(header[:]) + extras + key + value)
	c.Receive("\x81\x01\x00\x00\x00\x00\x00\x00")
}

func TestAnImportEndsLifetimesAtAWaitingFlush(t *testing.T) {
	from := startMemcached(t)
	source, target := shellFor(t, from), shellFor(t, servertest.Start(t, func(*config.Config, *server.Options) {}).Addr())
	source.store("forever")
	source.output("set", "long", "v", "--ttl", "100h")
	source.output("set", "short", "v", "--ttl", "1h")
	source.output("flush", "--delay", "2h")
	target.store("own")
	target.output("restore", "--from", from)
	for key, most := range map[string]int64{"forever": 7200, "long": 7200, "short": 3600, "own": 0} {
		if ttl := target.facts(key).TTL; ttl > most || ttl < most-600 {
			t.Errorf("%s lives for %d s, want %d", key, ttl, most)
		}
	}
}

func TestAnImportKeepsEveryKeyWithItsFlagsAndLifetime(t *testing.T) {
	from := startMemcached(t, "-I", "4m")
	source, large := shellFor(t, from), strings.Repeat("\r\nEND\r\n", 300_000)
	values := map[string]string{
		"empty": "", "large": large, "a b\r\nflush_all": "v", "\xff%41+\x00": "\x00", strings.Repeat("k", 250): "v", strings.Repeat("\t", 250): "v",
	}
	for key, value := range values {
		source.output("set", key, value, "--flags", "4294967295", "--ttl", "2400h")
	}
	unnameable := strings.Repeat("a b", 80)
	setInBinary(t, from, unnameable)
	source.store("forever", "stale")
	source.output("set", "too-large", large+large[:1<<20])
	source.send("md stale I q\r\n")
	texttest.Dial(t, from).Ask("mg loading N600")

	// This server's clock stands still, and far from memcached's.
	to := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Limits.MaxItemBytes = 5 << 19 })
	target := shellFor(t, to.Addr())
	var result ctl.Restored
	target.decodeIncomplete(&result, "restore", "--from", from)
	if result != (ctl.Restored{Items: 8, Refused: 1, Skipped: ctl.Skipped{Gone: 2}}) {
		t.Errorf("%+v", result)
	}
	about := func(got, want int64) bool { return got > want-600 && got < want+600 }
	for key, value := range values {
		if facts := target.facts(key); target.output("get", key) != value || facts.Flags != 1<<32-1 || !about(facts.TTL, 8_640_000) {
			t.Errorf("%.20q: %+v", key, facts)
		}
	}
	if facts := target.facts("forever"); facts != (itemFacts{}) {
		t.Errorf("forever: %+v", facts)
	}
	var item engine.Item
	status := to.Engine.NewHandle().Get(&engine.Request{Key: []byte(unnameable), Options: engine.NoValue}, &item)
	if now := int64(to.Dial().Stats().Number("time")); status != engine.OK || item.Flags != 9 || !about(int64(item.Expiry)-now, 3600) {
		t.Errorf("the key that only the binary protocol can name: %v, %+v", status, item)
	}
	if reply := texttest.Dial(t, from).Ask("mg stale"); !strings.Contains(reply, "W") {
		t.Errorf("the import has kept the claim on a stale item: %s", reply)
	}

	path := filepath.Join(t.TempDir(), "dump")
	source.prints("dump "+path, "items  9", "file   "+path, "gone   2")
	shellFor(t, quivertest.Start(t, "-e", path).Addr).prints("get forever", "v")
}

// importUnderLiveWrites follows the manual. A client writes and deletes in memcached and
// then in the target all through the import, after which the two must agree.
func importUnderLiveWrites(t *testing.T, target shell) {
	const busy, quiet = 3000, 2000
	from := startMemcached(t)
	source, keys := shellFor(t, from), numbered("k", busy+quiet)
	source.store(keys...)
	both := []*texttest.Conn{texttest.Dial(t, from), texttest.Dial(t, target.env["QUIVERCTL_SERVER"])}

	var imported atomic.Bool
	var output string
	var importer errgroup.Group
	model := map[string]string{}
	for _, key := range keys {
		model[key] = "v"
	}
	for step := 0; step < busy && !imported.Load(); step++ {
		key := keys[step]
		request := "delete " + key
		delete(model, key)
		if step%2 == 0 {
			request, model[key] = fmt.Sprintf("set %s 0 0 3\r\nnew", key), "new"
		}
		for _, c := range both {
			c.Ask(request)
		}
		if step == 10 {
			importer.Go(func() (err error) {
				defer imported.Store(true)
				output, err = target.run("restore", "--from", from, "--add-only")
				return err
			})
		}
	}
	must.Succeed(t, importer.Wait())

	got := map[string]string{}
	for i := 0; i < len(keys); i += 100 {
		for lines := both[1].Lines("get " + strings.Join(keys[i:i+100], " ")); len(lines) > 0; lines = lines[2:] {
			got[strings.Fields(lines[0])[1]] = lines[1]
		}
	}
	if !maps.Equal(got, model) {
		t.Errorf("the target has %d keys and differs from the %d of memcached, after:\n%s", len(got), len(model), output)
	}
}

func TestAnImportUnderLiveWritesLeavesNoStaleValue(t *testing.T) {
	importUnderLiveWrites(t, shellFor(t, quivertest.Start(t).Addr))
}

// intercept passes one client's lines on to a server, but for those that answer has a reply to.
func intercept(t *testing.T, address string, answer func(line string) string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	upstream, err := net.Dial("tcp", address)
	must.Succeed(t, err)
	t.Cleanup(func() {
		_ = listener.Close()
		_ = upstream.Close()
	})
	go func() {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		defer client.Close()
		go func() { _, _ = io.Copy(client, upstream) }()
		for lines := bufio.NewScanner(client); lines.Scan(); {
			if reply := answer(lines.Text()); reply != "" {
				_, _ = io.WriteString(client, reply)
			} else {
				_, _ = io.WriteString(upstream, lines.Text()+"\r\n")
			}
		}
	}()
	return listener.Addr().String()
}

func TestAnImportWaitsForTheCrawlerAndRemovesWhatChangedMeanwhile(t *testing.T) {
	from := startMemcached(t)
	source, target := shellFor(t, from), shellFor(t, quivertest.Start(t).Addr)
	source.store("same", "deleted", "rewritten", "own")
	target.output("set", "own", "mine")
	writer, err := textconn.Dialer{Timeout: time.Minute}.Dial(t.Context(), from)
	must.Succeed(t, err)
	refusals := []string{"BUSY currently processing crawler request\r\n", "OK\r\nERROR locked try again later\r\n"}
	changed := false
	proxy := intercept(t, from, func(line string) (reply string) {
		if strings.HasPrefix(line, "lru_crawler") && len(refusals) > 0 {
			reply, refusals = refusals[0], refusals[1:]
		}
		if strings.HasPrefix(line, "mg") && !strings.Contains(line, " v ") && !changed { // The check begins.
			changed = true
			_, _ = writer.Exchange("md deleted q\r\nmd own q\r\nms rewritten 1 q\r\nw\r\nmn")
		}
		return reply
	})
	var result ctl.Restored
	target.decode(&result, "restore", "--from", proxy, "--add-only")
	if result != (ctl.Restored{Items: 3, Kept: 1, Rechecked: ctl.Rechecked{Changed: 2}}) {
		t.Errorf("%+v", result)
	}
	target.prints("keys", "same", "own")

	alwaysBusy := intercept(t, from, func(line string) string { return map[string]string{"lru_crawler metadump hash": "BUSY\r\n"}[line] })
	target.fails("crawler is busy", "restore", "--from", alwaysBusy, "--wait", "0")
	target.fails("no -X", "restore", "--from", startMemcached(t, "-X"))
}

func TestASourceMayHaveItsOwnLoginAndTLS(t *testing.T) {
	cert, key := quivertest.Certificate(t)
	secure := []string{"-Z", "-o", "ssl_chain_cert=" + cert + ",ssl_key=" + key}
	from := startMemcached(t, append(secure, "-Y", quivertest.File(t, "old:secret\n"))...)
	source := shellFor(t, from)
	maps.Copy(source.env, map[string]string{"QUIVERCTL_TLS_CA": cert, "QUIVERCTL_USER": "old", "QUIVERCTL_PASSWORD": "secret"})
	source.output("set", "k", "v")

	target := shellFor(t, quivertest.Start(t, "-Y", quivertest.File(t, "new:other\n")).Addr)
	maps.Copy(target.env, map[string]string{"QUIVERCTL_USER": "new", "QUIVERCTL_PASSWORD": "other"})
	target.fails("authentication failure", "restore", "--from", from, "--from-tls-ca", cert)
	target.env["QUIVERCTL_FROM_PASSWORD"] = "secret"
	target.output("restore", "--from", from, "--from-tls-ca", cert, "--from-user", "old")
	target.prints("get k", "v")

	plain := startMemcached(t)
	shellFor(t, plain).store("plain")
	target = shellFor(t, quivertest.Start(t, secure...).Addr)
	target.env["QUIVERCTL_TLS_CA"] = cert
	target.output("restore", "--from", plain, "--from-tls=false")
	target.prints("keys", "plain")
}
