package replication

import (
	"bytes"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
)

// Nodes of different releases share these znodes during an upgrade.
func TestZnodesOfFormat1(t *testing.T) {
	golden, err := os.ReadFile("testdata/znodes-1.json")
	if err != nil {
		t.Fatal(err)
	}
	wantState := state{Format: 1, Term: 2, Master: 3, InSync: map[uint64]uint64{4: 5}, CAS: 6, Offer: &offer{4, 7}, Parked: "127.0.0.1:1"}
	wantSeat := seat{Addr: "127.0.0.1:1", Hostname: "h", Claim: &claim{2, holding{5, 2, endOfTerm}}}
	if diff := cmp.Diff(string(golden), string(encode(wantState))+"\n"+string(encode(wantSeat))+"\n"); diff != "" {
		t.Error(diff)
	}
	for text, complaint := range map[string]string{
		`{"format":2,"term":"x"}`: "format 2", `{}`: "not the state", `x`: "not the state", `{"format":1,"cas":9000000000000000000}`: "not the state",
	} {
		if _, err := parseState([]byte(text)); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func FuzzZnodes(f *testing.F) {
	f.Add([]byte(`{"format":1,"term":2,"in_sync":{"4":5},"offer":{"to":4}}`))
	f.Add([]byte(`{"address":"127.0.0.1:1","claim":{"vacancy":2,"copy":5}}`))
	f.Add([]byte(`{"address":"[::1%a\r\nb]:1"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := parseState(data); err == nil {
			if again, err := parseState(encode(s)); err != nil || !bytes.Equal(encode(again), encode(s)) {
				t.Errorf("%+v became %+v, %v", s, again, err)
			}
		}
		if s, ok := parseSeat(data); ok && strings.Trim(s.Addr, "0123456789.:") != "" {
			t.Errorf("the address %q would go into a reply", s.Addr)
		}
	})
}

func FuzzRequest(f *testing.F) {
	f.Add("1 2 3 4 5 6 18446744073709551615")
	f.Add("2 x")
	f.Fuzz(func(t *testing.T, line string) {
		if r, err := parseRequest(bytes.Fields([]byte(line))); err == nil {
			if again, err := parseRequest(bytes.Fields([]byte(r.line()))[1:]); again != r {
				t.Errorf("%+v became %+v, %v", r, again, err)
			}
		}
	})
}

// Whatever a master sends, a replica keeps either a copy that was called complete, or nothing.
func FuzzMirror(f *testing.F) {
	item := record.AppendChange(nil, &engine.Change{Kind: engine.Stored, Key: []byte("k"), Item: engine.Item{CAS: 1}, Value: [][]byte{{'v'}}})
	flushes := record.AppendControl(nil, &record.Control{Kind: record.DelayedFlush, Time: 9})
	f.Add(mark{position: 1}.appendTo(item))
	f.Add(mark{echo: 1}.appendTo(record.AppendControl(append(flushes, item...), &record.Control{Kind: record.DelayedPrefixFlush, Data: []byte("p")})))
	f.Fuzz(func(t *testing.T, records []byte) {
		cfg, store := new(config.Default()), recordtest.New(t, "simple")
		hub := observe.NewHub(cfg, zerolog.Nop(), time.Now, nil)
		items, _ := cache.New(cfg, cache.Rules{}, hub, func(engine.Config) (engine.Engine, error) { return store, nil })
		m := &mirror{config: cfg, cache: items, copies: new(atomic.Uint64)}
		m.begin(1, false)
		_ = m.apply(records)
		m.end()
		if held, _ := m.holding(); held.Copy == 0 && (len(recordtest.Read(store)) > 0 || items.FlushSchedule().All != engine.Never) {
			t.Error("part of a copy was kept")
		}
	})
}
