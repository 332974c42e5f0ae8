package snapshot_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func add(s *servertest.Server, stream []byte) *texttest.Conn {
	return sendStream(s, "add", stream)
}

func TestAddingFillsGapsAndReplacesNothing(t *testing.T) {
	for _, name := range engines.Names() {
		source, target := startWith(t, name), startWith(t, name)
		old, own := source.Dial(), target.Dial()
		old.Expect("set small 0 0 1\r\nv", "STORED")
		old.Expect("set gap 0 0 1\r\nv", "STORED")
		old.Expect("set expired 0 5 1\r\nv", "STORED")
		old.Expect("set large 0 0 100000\r\n"+strings.Repeat("v", 100_000), "STORED")
		old.Expect("set was-value 0 0 1\r\nv", "STORED")
		recordtest.Fill(source.Engine.NewHandle(), "was-list", engine.List, 10, 10)
		recordtest.Fill(source.Engine.NewHandle(), "list-gap", engine.List, 10, 10)
		keys := []string{"small", "expired", "large", "was-list"}
		for _, key := range keys {
			own.Expect("set "+key+" 0 0 3\r\nown", "STORED")
		}
		own.Expect("lop create was-value 0 0 0", "CREATED")
		target.Advance(10 * time.Second)

		add(target, dump(t, source)).Receive("RESTORED 2 1 0 4\r\n")
		for _, key := range keys {
			own.Expect("mg "+key+" s", "HD s3")
		}
		own.Expect("lop get was-value 0", "NOT_FOUND_ELEMENT")
		own.Expect("mg gap s", "HD s1")
		expect(t, own.Lines("getattr list-gap count")[0], "ATTR count=10")
	}
}

func TestAddingSparesWhatAClientWritesInTheMiddleOfAnItem(t *testing.T) {
	source := startWith(t, "default")
	source.Dial().Expect("set k 0 0 900000\r\n"+strings.Repeat("v", 900_000), "STORED")
	value := dump(t, source)
	source.Dial().Expect("delete k", "DELETED")
	recordtest.Fill(source.Engine.NewHandle(), "k", engine.List, 90, 10_000)
	list := dump(t, source)

	for kind, stream := range map[string][]byte{"value": value, "list": list} {
		for write, want := range map[string]string{"set k 0 0 1\r\nv": "ATTR type=kv", "lop create k 0 0 0": "ATTR type=list"} {
			for _, breaksOff := range []bool{false, true} {
				target := startWith(t, "default")
				conn, client := add(target, stream[:500_000]), target.Dial()
				target.Settle()
				if kind == "list" { // Or it might be begun between the client's two commands.
					wait.Until(t, "the list is begun", func() bool { return client.Ask("lop get k 0") == "UNREADABLE" })
				}
				client.Ask("delete k")
				client.Ask(write)
				before := fmt.Sprint(client.Lines("getattr k"))
				if breaksOff {
					conn.Close()
					wait.Until(t, "the restore has ended", func() bool { return len(target.Connections()) == 1 })
				} else {
					conn.Send(string(stream[500_000:]))
					conn.Receive("RESTORED 0 0 ") // It counts as refused if the restore saw the key missing.
				}
				if after := fmt.Sprint(client.Lines("getattr k")); after != before || !strings.Contains(after, want) {
					t.Errorf("%q: %s became %s", write, before, after)
				}
			}
		}
	}
}

func TestAddingThatBreaksOffRemovesItsOwnHalfOfACollection(t *testing.T) {
	source, target := startWith(t, "default"), startWith(t, "default")
	recordtest.Fill(source.Engine.NewHandle(), "list", engine.List, 90, 10_000)
	conn, other := add(target, dump(t, source)[:500_000]), target.Dial()
	wait.Until(t, "the list is begun", func() bool { return other.Ask("lop get list 0") == "UNREADABLE" })
	conn.Close()
	wait.Until(t, "the half-restored list is gone", func() bool { return other.Ask("lop get list 0") == "NOT_FOUND" })
}
