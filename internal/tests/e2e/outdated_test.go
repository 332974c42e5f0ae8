package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

// afterRefusal gives k an old value with the CAS value 7, runs a write, and checks whether that value is kept.
func afterRefusal(t *testing.T, s *servertest.Server, name string, kept bool, write func()) {
	t.Helper()
	reader := s.Dial()
	defer reader.Close()
	reader.Send("ms k 3 E7\r\nold\r\n")
	reader.Receive("HD\r\n")
	write()
	want := "EN"
	if kept {
		want = "HD s3 c7"
	}
	if got := reader.Ask("mg k s c"); got != want {
		t.Errorf("after %.60q: got %q, want %q", name, got, want)
	}
}

type refusedWrite struct {
	request string
	kept    bool
}

func checkRefusedWrites(t *testing.T, s *servertest.Server, writes []refusedWrite) {
	t.Helper()
	c := s.Dial()
	for _, w := range writes {
		afterRefusal(t, s, w.request, w.kept, func() {
			c.Send(barsToLines(w.request + "|mn|"))
			if !strings.Contains(w.request, "noreply") {
				if line := c.Line(); !strings.Contains(line, "_ERROR") {
					t.Errorf("%.60q was answered %q", w.request, line)
				}
			}
			c.Receive("MN\r\n")
		})
	}
}

func TestAWriteBeyondALimitRemovesTheValueItWouldHaveChanged(t *testing.T) {
	large := func(line string) string { return fmt.Sprintf(line, 1<<20) + "|" + filler(1<<20) }
	withCollections(t, config.Memcached, func(t *testing.T, s *servertest.Server) {
		checkRefusedWrites(t, s, []refusedWrite{
			{"set k 0 1900000000000 3|new", false},
			{"set k 4294967296 0 3 noreply|new", false},
			{"replace k 0 1900000000000 3|new", false},
			{"append k 0 1900000000000 3|new", false},
			{"prepend k 4294967296 0 3|new", false},
			{"cas k 0 1900000000000 3 7|new", false},
			{"cas k 0 1900000000000 3 8|new", true},
			{"cas k 0 0 3 18446744073709551616|new", true},
			{"add k 0 1900000000000 3|new", true},
			{"set k 0 soon 3|new", true},
			{"ms k 3 T1900000000000|new", false},
			{"ms aw== 3 T1900000000000 b|new", false},
			{"ms k 3 F4294967296 MA C0|new", false},
			{"ms k 3 T1900000000000 C6 I|new", false},
			{"ms k 3 T1900000000000 C6|new", true},
			{"ms k 3 T1900000000000 ME|new", true},
			{"ms k 3 T1900000000000 MX|new", true},
			{large("set k 0 0 %d"), false},
			{large("replace k 0 0 %d"), true},
			{large("cas k 0 0 %d 7"), true},
			{large("ms k %d MP"), false},
			{large("ms k %d ME"), false},
			{large("ms k %d C8"), false},
		})
	})
}

func TestRefusedWritesInTheArcusDialect(t *testing.T) {
	withCollections(t, config.Arcus, func(t *testing.T, s *servertest.Server) {
		checkRefusedWrites(t, s, []refusedWrite{
			{"set k 4294967296 0 3|new", false},
			{"set k 0 -1 3|new", false}, // No memory is set aside for sticky items.
			{"ms k 3 T-1 MR|new", false},
			{"delete k 10 noreply", false},
			{"delete k 10", true},
		})
	})
}

// failingHandle runs out of memory at one stage of every write but that of the old value.
type failingHandle struct {
	engine.Handle
	stage string
}

func (h failingHandle) Allocate(req *engine.Request, size int, draft *engine.Draft) engine.Status {
	if h.stage == "Allocate" && !req.Has(engine.SetCAS) {
		return engine.NoMemory
	}
	return h.Handle.Allocate(req, size, draft)
}

func (h failingHandle) Extend(draft *engine.Draft) engine.Status {
	if h.stage == "Extend" {
		return engine.NoMemory
	}
	return h.Handle.Extend(draft)
}

func (h failingHandle) Store(req *engine.Request, draft *engine.Draft, item *engine.Item) engine.Status {
	if h.stage == "Store" && !req.Has(engine.SetCAS) {
		h.Discard(draft)
		return engine.NoMemory
	}
	return h.Handle.Store(req, draft, item)
}

func (h failingHandle) Delete(req *engine.Request, item *engine.Item) engine.Status {
	if req.Has(engine.DropValue | engine.Invalidate) {
		return engine.NoMemory
	}
	return h.Handle.Delete(req, item)
}

func TestAWriteWithoutMemoryRemovesTheOldValueWhereMemcachedDoes(t *testing.T) {
	const outOfMemory = 0x82
	value := filler(500_000) // It needs more than one piece.
	with := func(line string) string { return fmt.Sprintf(line, len(value)) + "|" + value }
	for _, stage := range []string{"Allocate", "Extend", "Store"} {
		t.Run(stage, func(t *testing.T) {
			s := servertest.Start(t, func(_ *config.Config, opts *server.Options) {
				opts.NewEngine = func(settings engine.Config) (engine.Engine, error) {
					store, err := engines.ByName[engines.Default].New(settings)
					return failingEngine{store, stage}, err
				}
			})
			checkRefusedWrites(t, s, []refusedWrite{
				{with("set k 0 0 %d"), false},
				{with("set  k 0 0 %d noreply"), false},
				{with("add k 0 0 %d"), true},
				{with("replace k 0 0 %d"), true},
				{with("append k 0 0 %d"), true},
				{with("cas k 0 0 %d 7"), true},
				{with("ms k %d"), false},
				{with("ms k %d MR"), false},
				{with("ms k %d MA"), false},
				{with("ms k %d C7"), false},
				{with("ms k %d C8"), true},
				{with("ms k %d ME"), true},
				{"md k x", false},
				{"md k I", false},
			})
			c := dialNarrow(t, s.Addrs()[0])
			for _, w := range []struct {
				request binarytest.Packet
				cas     uint64
				kept    bool
			}{
				{binarytest.Store(binarytest.Set, "k", value), 0, false},
				{binarytest.Store(binarytest.Set, "k", value), 7, false},
				{binarytest.Store(binarytest.Set, "k", value), 8, true},
				{binarytest.Store(binarytest.Add, "k", value), 0, true},
				{binarytest.Store(binarytest.Replace, "k", value), 7, true},
			} {
				w.request.CAS = w.cas
				name := fmt.Sprintf("opcode %#x with CAS %d", w.request.Opcode, w.cas)
				afterRefusal(t, s, name, w.kept, func() { expectStatus(t, c, w.request, outOfMemory) })
			}
		})
	}
}

type failingEngine struct {
	engine.Engine
	stage string
}

func (e failingEngine) NewHandle() engine.Handle { return failingHandle{e.Engine.NewHandle(), e.stage} }
