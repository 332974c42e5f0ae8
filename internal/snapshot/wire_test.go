package snapshot_test

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/snapshot"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func startWith(t *testing.T, name string) *servertest.Server {
	return servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Engine, cfg.Limits.StickyBytes = name, 16<<20 })
}

func dump(t *testing.T, s *servertest.Server) []byte {
	t.Helper()
	var stream bytes.Buffer
	conn := s.Dial()
	expect(t, conn.Ask("snapshot dump\r\nmn"), "OK")
	_, err := snapshot.Relay(&stream, conn, func(uint64, uint64) {})
	must.Succeed(t, err)
	expect(t, conn.Line(), "MN")
	return stream.Bytes()
}

func restore(s *servertest.Server, stream []byte) *texttest.Conn {
	return sendStream(s, "restore", stream)
}

func sendStream(s *servertest.Server, verb string, stream []byte) *texttest.Conn {
	conn := s.Dial()
	conn.Send("snapshot " + verb + "\r\n" + string(stream))
	conn.Receive("OK\r\n")
	return conn
}

func TestADumpRestoresIntoAnotherServer(t *testing.T) {
	for i, name := range engines.Names() {
		source, target := startWith(t, name), startWith(t, engines.Names()[1-i])
		w := recordtest.NewWorkload(source.Engine, uint64(i))
		w.Keys, w.Still = 60, true
		w.Run(3000)
		want := recordtest.Read(source.Engine)
		conn := restore(target, append(dump(t, source), "mn\r\n"...))
		conn.Receive(fmt.Sprintf("RESTORED %d 0 0\r\nMN\r\n", len(want)))
		want.RequireEqual(t, recordtest.Read(target.Engine))
	}
}

func TestATransferThatBreaksOffLeavesNothingBehind(t *testing.T) {
	source, target := startWith(t, "default"), startWith(t, "default")
	recordtest.Fill(source.Engine.NewHandle(), "list", engine.List, 2000, 10_000)
	stalled := source.Dial()
	expect(t, stalled.Ask("snapshot dump"), "OK")
	stream := dump(t, source)[:200_000]
	stalled.Close()

	conn := restore(target, stream)
	target.Settle()
	other := target.Dial()
	expect(t, other.Ask("lop get list 0"), "UNREADABLE")
	conn.Close()
	wait.Until(t, "the half-restored list is gone", func() bool { return other.Ask("lop get list 0") == "NOT_FOUND" })
}

func TestABadStreamIsNeverTakenForCommands(t *testing.T) {
	target := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.ForbidFlush = true })
	expect(t, target.Dial().Ask("set k 0 0 1\r\nv"), "STORED")
	flush := record.AppendChange(record.AppendControl(nil, &record.Control{Kind: record.Header}), &engine.Change{Kind: engine.Flushed})
	for want, stream := range map[string][]byte{
		"not a Quiver snapshot":  []byte("get k\r\n"),
		"wrong checksum":         slices.Replace(dump(t, target), 30, 31, '!'),
		"belongs to replication": new(record.Encoder).Append(nil, flush),
	} {
		replies, _ := io.ReadAll(restore(target, append(stream, "\r\ndelete k\r\n"...)))
		if text := string(replies); !strings.HasPrefix(text, "CLIENT_ERROR ") || !strings.HasSuffix(text, want+"\r\n") {
			t.Errorf("got %q, want %s", text, want)
		}
	}
	expect(t, target.Dial().Ask("mg k"), "HD")
}

func TestDelayedFlushesFireAfterARestart(t *testing.T) {
	old := startWith(t, "default")
	conn := old.Dial()
	conn.Send("set k 0 0 1\r\nv\r\nset p:k 0 0 1\r\nv\r\nflush_prefix p 10\r\nflush_all 20\r\n")
	conn.Receive("STORED\r\nSTORED\r\nOK\r\nOK\r\n")
	file, err := snapshot.Open(t.Context(), filepath.Join(t.TempDir(), "cache"), snapshot.Options{Interval: time.Hour})
	must.Succeed(t, err)
	defer file.Close()
	must.Succeed(t, old.Cache.Save(file, 0))

	next := startWith(t, "default")
	_, err = next.Cache.Load(t.Context(), file)
	must.Succeed(t, err)
	conn = next.Dial()
	for _, want := range []string{"HD HD", "HD EN", "EN EN"} {
		expect(t, conn.Ask("mg k")+" "+conn.Ask("mg p:k"), want)
		next.Advance(10 * time.Second)
	}
}
