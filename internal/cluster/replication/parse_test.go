package replication

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
)

func golden(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	first, _, _ := bytes.Cut(data, []byte("\n"))
	return first
}

func TestAZnodeOfFormat1NamesTheSnapshotToStartFrom(t *testing.T) {
	data := golden(t, "znodes-1.json")
	state, err := parseState(data, &zk.Stat{Czxid: 9})
	want := []insync.Member{{ID: unlabelledID("127.0.0.1:1"), Addr: "127.0.0.1:1"}}
	if err != nil || state.Term != 2 || state.CAS != 6 || !reflect.DeepEqual(state.InSync, want) {
		t.Errorf("got %+v, %v", state, err)
	}
	if _, err := parseState(data, &zk.Stat{NumChildren: 1}); !errors.Is(err, errOldMembers) {
		t.Errorf("while a member of that release is registered: %v", err)
	}
}

func TestAZnodeOfFormat2IsWrittenAsItIsRead(t *testing.T) {
	data := golden(t, "state-2.json")
	state, err := parseState(data, new(zk.Stat))
	if err != nil || state.Master().Addr != "127.0.0.1:1" || !bytes.Equal(encodeState(state), data) {
		t.Fatalf("got %+v, %v", state, err)
	}
	for from, to := range map[string]string{
		`"format":2`: `"format":3`, `"history":"7"`: `"history":"0"`, `127.0.0.1:1`: `a\r\nb:1`, `"id":"5"`: `"id":"4"`, `"cas":6`: `"cas":9223372036854775807`,
	} {
		if _, err := parseState([]byte(strings.Replace(string(data), from, to, 1)), new(zk.Stat)); err == nil {
			t.Errorf("a znode with %s was accepted", to)
		}
	}
}

func FuzzZnode(f *testing.F) {
	f.Add(golden(f, "znodes-1.json"))
	f.Add(golden(f, "state-2.json"))
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := parseState(data, new(zk.Stat))
		if err != nil || state == nil {
			return
		}
		if again, err := parseState(encodeState(state), new(zk.Stat)); !reflect.DeepEqual(again, state) {
			t.Errorf("%+v became %+v, %v", state, again, err)
		}
	})
}

// Whatever a peer sends, a master does not panic, and commits nothing that it has not logged.
func FuzzFrames(f *testing.F) {
	peer := insync.Member{ID: 2, Addr: "127.0.0.1:2"}
	state := &insync.State{Version: insync.Version{History: 2, Revision: 1}, Term: 1}
	body := func(frame []byte) []byte { return frame[frameHeadBytes:] }
	f.Add(body(appendMessage(nil, &insync.Message{Kind: insync.Follow, From: peer, Link: 1, State: state}, time.Time{})),
		body(appendAck(nil, &insync.Message{Echo: 1, Position: insync.Position{Term: 1, Offset: 5}})))
	f.Fuzz(func(t *testing.T, first, ackBody []byte) {
		local := insync.Local{Now: time.Second, Head: 5}
		m := insync.New(insync.Config{Self: insync.Member{ID: 1, Addr: "127.0.0.1:1"}}, local)
		m.Tick(local)
		m.Stored(local, insync.Answer{})
		m.Stored(local, insync.Answer{State: m.Ready().Request.Next})

		frames := &frameReader{source: bytes.NewReader(appendFrame(appendFrame(nil, frameMessage, first), frameAck, ackBody))}
		msg, err := frames.nextMessage(insync.Probe, insync.Follow)
		if err != nil {
			return
		}
		m.Step(local, &msg.Message)
		kind, body, err := frames.next()
		if ack := (&insync.Message{From: msg.From, Link: msg.Link}); err == nil && parseAck(kind, body, ack) == nil {
			m.Step(local, ack)
		}
		if status := m.Status(); status.Commit > local.Head && status.Commit != 1<<64-1 {
			t.Errorf("the commit is %d", status.Commit)
		}
	})
}
