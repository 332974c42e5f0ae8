package replication

import (
	"io"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
)

const (
	refused  = "SWITCHOVER 127.0.0.1:1\r\n"
	noMaster = "SERVER_ERROR no master is taking writes\r\n"
)

var movedGate = cache.Gate{Verdict: cache.Moved, Refusal: refused}

// rest returns all that comes before the server ends the connection.
func rest(t *testing.T, c TestConn) string {
	t.Helper()
	defer c.Close()
	replies, err := io.ReadAll(struct{ io.Reader }{c})
	if err != nil {
		t.Fatal(err)
	}
	return string(replies)
}

func stocked(t *testing.T) *testNode {
	n := startNode(t)
	recordtest.Set(n.handle(), "k", "1", engine.Never)
	for name, kind := range map[string]engine.Type{"l": engine.List, "s": engine.Set, "m": engine.Map, "b": engine.BTree} {
		recordtest.Fill(n.handle(), name, kind, 2, 8)
	}
	return n
}

var writes = []string{
	"set k 0 0 1\r\n2", "add j 0 0 1\r\n2", "append k 0 0 1\r\n2", "cas k 0 0 1 1\r\n2", "incr k 1", "touch k 9", "gat 9 k", "delete k",
	"ms k 1 q\r\n2", "md k q", "ma k", "mg k T9", "mg j N9", "flush_all", "flush_all 9", "flush_prefix <null>", "setattr k expiretime=9",
	"lop create j 0 0 0", "lop insert l 0 1\r\n2", "lop delete l 0", "lop get l 0 delete", "sop insert s 1\r\n2", "sop delete s 1\r\n2",
	"sop get s 0 drop", "mop update m f 1\r\n2", "mop delete m 0 0", "mop get m 1 1 delete\r\nf", "bop upsert b 1 1\r\n2", "bop incr b 1 1",
	"bop get b 0..9 drop",
}

func TestEveryWriteIsRefusedAndEndsItsConnection(t *testing.T) {
	n := stocked(t)
	before := n.contents()
	n.setGate(movedGate)
	for _, write := range append(writes, "set k 0 0 1 noreply\r\n2", "delete k noreply", "lop delete l 0 noreply", "snapshot restore") {
		c := n.Dial()
		c.Send("mn\r\n" + write + "\r\nmn\r\n")
		if got := rest(t, c); got != "MN\r\n"+refused {
			t.Errorf("%q: got %q", write, got)
		}
	}
	before.RequireEqual(t, n.contents())
}

func TestWithoutALeaseWritesFailAndReadsGoOn(t *testing.T) {
	n := stocked(t)
	before := n.contents()
	n.setGate(cache.Gate{Verdict: engine.OK, Lease: new(cache.Lease)})
	c := n.Dial()
	for _, write := range writes {
		c.Send(write + "\r\nget k\r\n")
		c.Expect(noMaster + "VALUE k 0 1\r\n1\r\nEND\r\n")
	}
	c.Send("lop delete l 0 pipe\r\nlop delete l 0\r\ndelete k noreply\r\nmn\r\n")
	if got := rest(t, c); got != "RESPONSE 1\r\n"+noMaster+"PIPE_ERROR bad error\r\n"+noMaster {
		t.Errorf("got %q", got)
	}
	before.RequireEqual(t, n.contents())
}

func TestAReplicaServesReadsAndGrantsNoClaim(t *testing.T) {
	n := stocked(t)
	n.setGate(openGate)
	n.Script("> md k I\n< HD\n")
	n.setGate(movedGate)
	n.Script("> mg k\n< HD X\n> sop exist s 1\n> x\n< NOT_EXIST\n> getattr l count\n< ATTR count=2\n< END\n> bop count b 0..99\n< COUNT=2\n")
}

func TestBinaryWritesAreRefusedEvenWhenQuiet(t *testing.T) {
	packet := func(opcode byte, key string) string {
		return string([]byte{0x80, opcode, 0, byte(len(key)), 11: byte(len(key)), 23: 0}) + key
	}
	const deleteQuietly, noop, statusAt = 0x14, 0x0a, 7
	n := stocked(t)
	n.setGate(movedGate)
	c := n.Dial()
	c.Send(packet(deleteQuietly, "k") + packet(noop, ""))
	if got := rest(t, c); got[statusAt] != 0x07 || !strings.HasSuffix(got, "Not the master") {
		t.Errorf("got %q", got)
	}
}

func TestAHoldKeepsCommandsWaitingForTheNextGate(t *testing.T) {
	for name, tc := range map[string]struct {
		next                    cache.Gate
		value, pipe, fresh, end string
	}{
		"resumed":     {openGate, "STORED\r\n", "RESPONSE 3\r\nDELETED\r\nDELETED\r\nNOT_FOUND_ELEMENT\r\nEND\r\n", "DELETED\r\n", "MN\r\n"},
		"handed over": {movedGate, refused, "RESPONSE 2\r\nDELETED\r\n" + refused + "END\r\n", refused, ""},
	} {
		t.Run(name, func(t *testing.T) {
			n := stocked(t)
			n.setGate(openGate)
			value, pipe := n.Dial(), n.Dial()
			value.Send("mn\r\nset j 0 0 4\r\nab")
			pipe.Send("lop delete l 0 pipe\r\n")
			n.Settle()
			before := n.contents()

			n.Cache.SetGate(holdingGate) // Without the limit on its time.
			fresh, leaver := n.Dial(), n.Dial()
			value.Send("cd\r\nmn\r\n")
			pipe.Send("lop delete l 0 pipe\r\nlop delete l 0\r\nmn\r\n")
			fresh.Send("delete k\r\nmn\r\n")
			leaver.Send("get k\r\n")
			n.Settle()
			_ = leaver.SetLinger(0)
			_ = leaver.Close()
			value.Expect("MN\r\n")
			before.RequireEqual(t, n.contents())

			n.Cache.SetGate(&tc.next)
			for c, want := range map[TestConn]string{value: tc.value, pipe: tc.pipe, fresh: tc.fresh} {
				_ = c.CloseWrite()
				if got := rest(t, c); got != want+tc.end {
					t.Errorf("got %q, want %q", got, want+tc.end)
				}
			}
		})
	}
}
