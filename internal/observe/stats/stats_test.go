package stats

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestHotKeysStandOutFromChurn(t *testing.T) {
	const now, requests = 1000, 40000
	workers := []*HotKeys{{}, {}}
	random := rand.New(rand.NewPCG(3, 4))
	truth := map[string]int64{}
	for i := range requests {
		key := fmt.Sprint("cold", i)
		if n := random.IntN(100); n < 10 {
			key = "first"
		} else if n < 13 {
			key = "second"
		}
		truth[key]++
		workers[i%2].Add([]byte(key), 1, now)
	}
	keys, total := Hottest(workers, 2, now)
	for i, want := range []string{"first", "second"} {
		if got := keys[i]; got.Key != want || got.Requests > truth[want] || got.Requests < truth[want]-requests/hotSlots {
			t.Errorf("place %d has %+v, but %s had %d", i, got, want, truth[want])
		}
	}
	if total != requests {
		t.Errorf("the total is %d", total)
	}
}

func TestHotKeysAreForgotten(t *testing.T) {
	h := new(HotKeys)
	long := strings.Repeat("k", HotKeyBytes)
	h.Add([]byte(long+"1"), 5, 1000)
	h.Add([]byte(long+"2"), 3, 1010)
	if keys, _ := Hottest([]*HotKeys{h}, 9, 1019); !slices.Equal(keys, []HotKey{{long, 5}, {long, 3}}) {
		t.Errorf("within two windows: %v", keys)
	}
	if keys, _ := Hottest([]*HotKeys{h}, 9, 1020); !slices.Equal(keys, []HotKey{{long, 3}}) {
		t.Errorf("after them: %v", keys)
	}
}

func TestDetailIsBounded(t *testing.T) {
	const offered = 3 * DetailShards * prefixesPerShard
	var d Detail
	for i := range offered {
		d.Count(fmt.Append(nil, i), ColumnGets, NoColumn)
	}
	kept := 0
	for shard := range DetailShards {
		kept += len(d.Prefixes(shard))
	}
	if kept != DetailShards*prefixesPerShard || int(d.Dropped()) != offered-kept {
		t.Errorf("kept %d and dropped %d", kept, d.Dropped())
	}
	d.Count([]byte("0"), ColumnGets, ColumnGetHits)
	if row, _ := d.Row([]byte("0")); row != (Row{ColumnGets: 2, ColumnGetHits: 1}) {
		t.Errorf("a prefix that is kept has %v", row)
	}
}

func TestEveryColumnHasACommand(t *testing.T) {
	used := map[Column]bool{GetAttr.CallColumn: true, SetAttr.CallColumn: true}
	for _, commands := range collectionCommands {
		for _, c := range commands {
			if c != nil {
				used[c.CallColumn], used[c.hitColumn] = true, true
			}
		}
	}
	for c := ColumnDecrements + 1; c < NoColumn; c++ {
		if !used[c] {
			t.Errorf("nothing counts %s", ColumnNames[c])
		}
	}
}
