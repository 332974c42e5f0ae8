package replication_test

import (
	"io"
	"math"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

const (
	refused     = "SWITCHOVER 127.0.0.1:1\r\n"
	noMaster    = "SERVER_ERROR no master is taking writes\r\n"
	noLease     = "SERVER_ERROR this server is not in sync with its group\r\n"
	unconfirmed = "SERVER_ERROR the replicas did not confirm; the outcome is unknown\r\n"
)

var writes = []string{
	"set k 0 0 1\r\n2", "add j 0 0 1\r\n2", "append k 0 0 1\r\n2", "cas k 0 0 1 1\r\n2", "incr k 1", "touch k 9", "gat 9 k", "delete k",
	"ms k 1 q\r\n2", "md k q", "ma k", "mg k T9", "mg j N9", "flush_all", "flush_all 9", "flush_prefix <null>", "setattr k expiretime=9",
	"lop create j 0 0 0", "lop insert l 0 1\r\n2", "lop delete l 0", "lop get l 0 delete", "sop insert s 1\r\n2", "sop delete s 1\r\n2",
	"sop get s 0 drop", "mop update m f 1\r\n2", "mop delete m 0 0", "mop get m 1 1 delete\r\nf", "bop upsert b 1 1\r\n2", "bop incr b 1 1",
	"bop get b 0..9 drop",
}

var reads = []string{
	"get k", "gets k j", "mget 1 1\r\nk", "mg k v", "mg j q", "me k", "getattr k", "lop get l 0", "sop exist s 1\r\nx", "sop get s 0", "mop get m 0 0",
	"bop get b 0..9", "bop count b 0..9", "bop position b 0 asc", "bop gbp b asc 0", "bop pwg b 0 asc", "bop mget 1 1 0..9 5\r\nb",
	"bop smget 1 1 0..9 5 duplicate\r\nb",
}

func longLease() *cache.Lease {
	lease := new(cache.Lease)
	lease.Set(cache.LeaseClock() + time.Hour)
	return lease
}

func openGate(commit *cache.Commit) *cache.Gate {
	return &cache.Gate{Verdict: engine.OK, Lease: longLease(), Commit: commit}
}

func movedGate() *cache.Gate {
	return &cache.Gate{Verdict: cache.Moved, Refusal: refused, Lease: longLease()}
}

// stocked returns a member whose gate is the test's to set.
func stocked(t *testing.T) member {
	m := newMember(t)
	h := m.Engine.NewHandle()
	recordtest.Set(h, "k", "1", engine.Never)
	recordtest.Set(h, "other", strings.Repeat("o", 2000), engine.Never)
	for name, kind := range map[string]engine.Type{"l": engine.List, "s": engine.Set, "m": engine.Map, "b": engine.BTree} {
		recordtest.Fill(h, name, kind, 2, 8)
	}
	return m
}

// rest returns all that comes before the server ends the connection.
func rest(t *testing.T, c *texttest.Conn) string {
	t.Helper()
	defer c.Close()
	replies, err := io.ReadAll(c)
	if err != nil {
		t.Fatal(err)
	}
	return string(replies)
}

// awaitWaiting returns once so many connections have replies that they cannot send.
func (m member) awaitWaiting(want int) {
	m.t.Helper()
	wait.Until(m.t, "the replies wait", func() bool {
		waiting := 0
		for _, c := range m.Connections() {
			if c.State == "mwrite" {
				waiting++
			}
		}
		return waiting == want
	})
}

func packet(opcode byte, key string, opaque byte) string {
	return string([]byte{0x80, opcode, 0, byte(len(key)), 11: byte(len(key)), 15: opaque, 23: 0}) + key
}

const opGet, opDelete, opDeleteQuietly, opNoop, statusAt, opaqueAt = 0x00, 0x04, 0x14, 0x0a, 7, 15

func TestEveryWriteIsRefusedAndEndsItsConnection(t *testing.T) {
	m := stocked(t)
	before := m.contents()
	m.Cache.SetGate(movedGate())
	for _, write := range append(writes, "set k 0 0 1 noreply\r\n2", "delete k noreply", "lop delete l 0 noreply", "snapshot restore") {
		c := m.Dial()
		c.Send("mn\r\n" + write + "\r\nmn\r\n")
		if got := rest(t, c); got != "MN\r\n"+refused {
			t.Errorf("%q: got %q", write, got)
		}
	}
	c := m.Dial()
	c.Send(packet(opDeleteQuietly, "k", 0) + packet(opNoop, "", 0))
	if got := rest(t, c); got[statusAt] != 0x07 || !strings.HasSuffix(got, "Not the master") {
		t.Errorf("a binary write got %q", got)
	}
	before.RequireEqual(t, m.contents())
}

func TestWithoutALeaseNothingIsReadOrWritten(t *testing.T) {
	m := stocked(t)
	before := m.contents()
	m.Cache.SetGate(&cache.Gate{Verdict: engine.OK, Lease: new(cache.Lease)})
	c := m.Dial()
	for _, write := range writes {
		c.Send(write + "\r\nget k\r\n")
		c.Receive(noMaster + noLease)
	}
	c.Send("lop delete l 0 pipe\r\nlop delete l 0\r\ndelete k noreply\r\nmn\r\n")
	if got := rest(t, c); got != "RESPONSE 1\r\n"+noMaster+"PIPE_ERROR bad error\r\n"+noMaster {
		t.Errorf("got %q", got)
	}
	for _, read := range append(reads, "snapshot dump") {
		m.expect(read, strings.TrimSpace(noLease))
	}
	c = m.Dial()
	c.Send(packet(opGet, "k", 0))
	c.CloseWrite()
	if got := rest(t, c); got[statusAt] != 0x86 {
		t.Errorf("a binary read got %q", got)
	}
	before.RequireEqual(t, m.contents())
}

func TestAReplicaServesReadsAndGrantsNoClaim(t *testing.T) {
	m := stocked(t)
	m.Cache.SetGate(openGate(nil))
	m.Script("> md k I\n< HD\n")
	m.Cache.SetGate(movedGate())
	m.Script("> mg k\n< HD X\n> sop exist s 1\n> x\n< NOT_EXIST\n> getattr l count\n< ATTR count=2\n< END\n> bop count b 0..99\n< COUNT=2\n")
}

func TestRepliesWaitInOrderWhileOthersAreServed(t *testing.T) {
	m := stocked(t)
	commit := m.Cache.NewCommit()
	m.Cache.SetGate(openGate(commit))
	commit.Set(m.Cache.Log().Head())
	writer := m.Dial()
	writer.Send("set k 0 0 1\r\n2\r\nget k\r\nlop delete l 0 pipe\r\nlop delete l 0\r\nmn\r\n")
	m.awaitWaiting(1)
	for range 4 { // On both workers.
		m.expect("mg other", "HD")
	}
	writer.Send("incr k 1\r\n")
	commit.Set(m.Cache.Log().Head())
	writer.Receive("STORED\r\nVALUE k 0 1\r\n2\r\nEND\r\nRESPONSE 2\r\nDELETED\r\nDELETED\r\nEND\r\nMN\r\n")
	m.awaitWaiting(1)
	commit.Set(m.Cache.Log().Head())
	writer.Receive("3\r\n")
}

func TestNoReplyShowsWhatIsNotConfirmed(t *testing.T) {
	for _, change := range []string{"flush_all", "delete k\r\ndelete j noreply\r\nset j 0 0 1\r\nv\r\ndelete l\r\ndelete s\r\ndelete m\r\ndelete b"} {
		m := stocked(t)
		commit := m.Cache.NewCommit()
		m.Cache.SetGate(openGate(commit))
		commit.Set(m.Cache.Log().Head())
		conns := []*texttest.Conn{m.Dial()}
		conns[0].Send(change + "\r\n")
		m.awaitWaiting(1)
		for _, request := range append(append(reads, writes...), "delete k noreply") {
			c := m.Dial()
			c.Send(request + "\r\nmn\r\n")
			conns = append(conns, c)
			m.awaitWaiting(len(conns))
		}
		commit.End()
		for i, c := range conns {
			if got := rest(t, c); got != unconfirmed {
				t.Errorf("request %d got %q", i, got)
			}
		}
	}
}

func TestAWriteThatIsNotConfirmedFailsInSeconds(t *testing.T) {
	m := stocked(t)
	m.Cache.SetGate(openGate(m.Cache.NewCommit()))
	text, binary, leaver := m.Dial(), m.Dial(), m.Dial()
	text.Send("get other\r\ndelete k\r\nget other\r\n")
	binary.Send(packet(opNoop, "", 1) + packet(opDelete, "k", 2) + packet(opNoop, "", 3))
	leaver.Send("delete k\r\n")
	m.awaitWaiting(3)
	leaver.Abort()
	m.awaitWaiting(2)
	m.Advance(4 * time.Second)
	if got := rest(t, text); got != "VALUE other 0 2000\r\n"+strings.Repeat("o", 2000)+"\r\nEND\r\n"+unconfirmed {
		t.Errorf("the text client got %q", got)
	}
	if got := rest(t, binary); got[statusAt] != 0 || got[24+statusAt] != 0x86 || got[24+opaqueAt] != 2 || !strings.HasSuffix(got, "confirm") {
		t.Errorf("the binary client got %q", got)
	}
}

func TestAMemberNeverGuessesThatItsOwnKeysAreAbsent(t *testing.T) {
	const unanswered = "SERVER_ERROR the key's owner did not answer\r\n"
	m := servertest.StartCluster(t, 1, func(cfg *config.Config, _ *server.Options) {
		cfg.Cluster.Group, cfg.Cluster.BacklogBytes = "g", 16<<20
		cfg.Listeners = append(cfg.Listeners, config.Listener{Network: "udp", Address: "127.0.0.1:0"})
	})[0]
	datagrams := must.Get(net.Dial("udp", m.Addrs()[1].String()))
	defer datagrams.Close()
	m.Cache.SetGate(openGate(nil))
	place := func(route cache.Route) {
		m.Cache.SetPlacement(&cache.Placement{Table: ring.Uniform[int32](0), Routes: []cache.Route{route}})
	}
	// The second lacks the placement's lease.
	for _, route := range []cache.Route{{Action: cache.Refuse, Own: true}, {Action: cache.Serve}} {
		place(route)
		for _, read := range append(reads, "gat 9 k", "mg k T9") {
			c := m.Dial()
			c.Send(read + "\r\n")
			c.CloseWrite()
			if got := rest(t, c); got != unanswered && got != "" {
				t.Errorf("%+v: %q got %q", route, read, got)
			}
		}
		c := m.Dial()
		for _, read := range []string{"get k\r\n", "get k\n", "gets k \r\n", "gat 9 k\r\n", "gats 9 k\r\n", "mg k q\r\n", "mg k T9\r\n"} {
			c.Send(read)
			c.Receive(unanswered)
		}
		const frame = "\x00\x01\x00\x00\x00\x01\x00\x00"
		udp := texttest.New(t, datagrams)
		udp.Send(frame + "get k j\r\n")
		udp.Receive(frame + "SERVER_ERROR another node's reply is missing or has broken off\r\n")
		c = m.Dial()
		c.Send(packet(opGet, "k", 0))
		c.CloseWrite()
		if got := rest(t, c); got[statusAt] != 0x86 {
			t.Errorf("%+v: a binary read got %q", route, got)
		}
	}
	place(cache.Route{Action: cache.Refuse})
	c := m.Dial()
	c.Send("get k\r\ngat 9 k\r\nget k j\r\nmg k\r\n")
	c.Receive("END\r\nEND\r\nEND\r\nEN\r\n")
}

func TestAWriteWaitsForAFrozenReplicaUntilThatIsRemoved(t *testing.T) {
	master, replica, store := newPair(t)
	store.SetDown(true)
	defer replica.Group.Freeze()()
	c := master.Dial()
	c.Send(set("k", "v") + "\r\n")
	master.awaitWaiting(1)
	wait.Until(t, "the master's lease has ended", func() bool { return !master.Group.Status().Writable })
	master.awaitWaiting(1)
	replica.expect("mg k", strings.TrimSpace(noLease))
	store.SetDown(false)
	c.Receive("STORED\r\n")
}

func TestAnAsynchronousMasterDoesNotWait(t *testing.T) {
	master, replica, store := newPair(t, func(cfg *config.Config) { cfg.Cluster.Async = true })
	store.SetDown(true)
	thaw := replica.Group.Freeze()
	defer thaw()
	master.expect(set("k", "v"), "STORED")
	thaw()
	wait.Until(t, "the replica has the item", func() bool { return replica.ask("mg k") == "HD" })
}

func TestAHoldKeepsCommandsWaitingForTheNextGate(t *testing.T) {
	for name, tc := range map[string]struct {
		next                    *cache.Gate
		value, pipe, fresh, end string
	}{
		"resumed":     {openGate(nil), "STORED\r\n", "RESPONSE 3\r\nDELETED\r\nDELETED\r\nNOT_FOUND_ELEMENT\r\nEND\r\n", "DELETED\r\n", "MN\r\n"},
		"handed over": {movedGate(), refused, "RESPONSE 2\r\nDELETED\r\n" + refused + "END\r\n", refused, ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := stocked(t)
			m.Cache.SetGate(openGate(nil))
			value, pipe := m.Dial(), m.Dial()
			value.Send("mn\r\nset j 0 0 4\r\nab")
			pipe.Send("lop delete l 0 pipe\r\n")
			m.Settle()
			before := m.contents()

			m.Cache.SetGate(&cache.Gate{Verdict: cache.NoMaster, Hold: true})
			fresh, leaver := m.Dial(), m.Dial()
			value.Send("cd\r\nmn\r\n")
			pipe.Send("lop delete l 0 pipe\r\nlop delete l 0\r\nmn\r\n")
			fresh.Send("delete k\r\nmn\r\n")
			leaver.Send("get k\r\n")
			m.Settle()
			leaver.Abort()
			value.Receive("MN\r\n")
			if got := m.ask("version"); !strings.HasPrefix(got, "VERSION ") {
				t.Errorf("a peer's first question got %q", got)
			}
			m.expect("replicate 2", "OK")
			before.RequireEqual(t, m.contents())

			m.Cache.SetGate(tc.next)
			for c, want := range map[*texttest.Conn]string{value: tc.value, pipe: tc.pipe, fresh: tc.fresh} {
				c.CloseWrite()
				if got := rest(t, c); got != want+tc.end {
					t.Errorf("got %q, want %q", got, want+tc.end)
				}
			}
		})
	}
}

// unconfirming makes the member a master whose replicas have all that it holds, and confirm nothing by themselves.
func (m member) unconfirming() *cache.Commit {
	commit := m.Cache.NewCommit()
	m.Cache.SetGate(openGate(commit))
	commit.Set(m.Cache.Log().Head())
	return commit
}

func TestTheErrorGoesToTheFirstQuietWriteThatIsNotConfirmed(t *testing.T) {
	m := stocked(t)
	commit, c := m.unconfirming(), m.Dial()
	c.Send(packet(opDeleteQuietly, "k", 1) + packet(opNoop, "", 2))
	m.awaitWaiting(1)
	commit.End()
	if got := rest(t, c); got[statusAt] != 0x86 || got[opaqueAt] != 1 {
		t.Errorf("got %q", got)
	}
}

func TestNoKindOfWriteOutrunsTheReplicas(t *testing.T) {
	const backlog = 1 << 20
	value, source := strings.Repeat("v", 50_000), newMember(t)
	source.Cache.SetGate(openGate(nil))
	for i := range 40 {
		source.expect(set(strconv.Itoa(i), value), "STORED")
	}
	dump := source.Dial()
	dump.Expect("snapshot dump", "OK")
	dump.CloseWrite()

	for _, tc := range []struct{ first, reply, more, last string }{
		{"mn", "MN", strings.Repeat("md k I q\r\n", 40) + "mn\r\n", "MN"},
		{"snapshot restore", "OK", rest(t, dump), "RESTORED 40 0 0"},
	} {
		m := newMember(t, func(cfg *config.Config) { cfg.Cluster.BacklogBytes = backlog })
		m.Cache.SetGate(openGate(nil))
		m.expect(set("k", value), "STORED")
		commit, c := m.unconfirming(), m.Dial()
		c.Expect(tc.first, tc.reply)
		var sending sync.WaitGroup
		sending.Go(func() { c.Send(tc.more) })
		m.awaitWaiting(1)
		if head := m.Cache.Log().Head(); head > backlog*3/4 {
			t.Errorf("%.8q: %d bytes were logged before any was confirmed", tc.more, head)
		}
		commit.Set(math.MaxUint64)
		sending.Wait()
		c.Receive(tc.last + "\r\n")
	}
}

func TestAReadThatWaitsHasTheLogSent(t *testing.T) {
	m := stocked(t)
	m.Cache.SetGate(openGate(nil))
	var shipped atomic.Bool
	m.Cache.OnLogged(func(bool) { shipped.Store(true) })
	commit, c := m.unconfirming(), m.Dial()
	recordtest.Set(m.Engine.NewHandle(), "k", "2", engine.Never)
	c.Send("mg k\r\n")
	m.awaitWaiting(1)
	m.Settle()
	if !shipped.Load() {
		t.Error("the read is left to wait for the next tick")
	}
	commit.Set(math.MaxUint64)
	c.Receive("HD\r\n")
}

func TestASuccessorShowsNothingThatAnotherReplicaMayLack(t *testing.T) {
	m := stocked(t)
	m.Cache.Log().Append(record.AppendChange(nil, &engine.Change{Kind: engine.Removed, Key: []byte("gone")}))
	commit, c := m.Cache.NewCommit(), m.Dial()
	m.Cache.SetGate(openGate(commit))
	commit.End()
	c.Expect("mg gone", strings.TrimSpace(unconfirmed))
}

func TestADumpShowsNothingThatIsNotConfirmed(t *testing.T) {
	m := stocked(t)
	commit, c := m.unconfirming(), m.Dial()
	recordtest.Set(m.Engine.NewHandle(), "k", "2", engine.Never)
	commit.End()
	c.Send("snapshot dump\r\n")
	c.CloseWrite()
	if got := rest(t, c); got != "OK\r\n"+unconfirmed {
		t.Errorf("got %.80q", got)
	}
}

func TestADumpOfADiscardedCopyDoesNotEndAsIfItWereWhole(t *testing.T) {
	m := newMember(t)
	h, value := m.Engine.NewHandle(), strings.Repeat("v", 4000)
	for i := range 10_000 { // More than the sockets hold.
		recordtest.Set(h, strconv.Itoa(i), value, engine.Never)
	}
	m.Cache.SetGate(movedGate())
	c := m.Dial()
	c.Expect("snapshot dump", "OK")
	m.Cache.Clear()
	c.Send("mn\r\n")
	c.CloseWrite()
	if got := rest(t, c); strings.HasSuffix(got, "MN\r\n") {
		t.Errorf("the dump has ended well, after %d bytes", len(got))
	}
}
