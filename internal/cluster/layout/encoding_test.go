package layout

import (
	"bytes"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// sample is partway through a join, with every field in use.
func sample() *Layout {
	owners := ring.Combine(ringOf([]string{"a", "b"}), ring.Table[string]{{End: 1 << 24, Value: "c"}, {End: 1 << 25, Value: "-"}, {End: 1<<32 - 1}},
		func(owner, exception string) string {
			if exception == "" {
				return owner
			}
			return strings.TrimPrefix(exception, "-")
		})
	owners = ring.Combine(owners, ringOf([]string{"a", "b", "c"}), func(owner, target string) string {
		if owner == "" || owner == "c" {
			return owner
		}
		return target
	})
	return &Layout{
		Version: Version{History: 1<<63 + 5, Revision: 1_800_000_000_000_009}, Secret: "s3cret", ShardKey: true, Owners: owners,
		Members: map[string]Member{
			"a": {
				Nodes: []Node{{"10.0.0.1:11211", "one"}, {"10.0.0.2:11211", "two"}}, Run: 1<<62 + 1, Lease: 10 * time.Second, Draining: true,
				Attempt: &Attempt{Number: 1_800_000_000_000_008, Target: []string{"c"}},
			},
			"b": {Nodes: []Node{{Addr: "10.0.0.3:11211"}}, Run: 7, Lease: 2 * time.Second, Down: 1_800_000_000_000_004},
			"c": {Nodes: []Node{{Addr: "10.0.0.4:11211"}}, Run: 8, Lease: 2 * time.Second, Parked: true},
			"d": {Nodes: []Node{{Addr: "10.0.0.5:11211"}}, Foreign: true, Founder: true},
		},
	}
}

func TestGoldenLayout(t *testing.T) {
	const path = "testdata/layout-1.json"
	golden, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if got := sample().Encode(); !bytes.Equal(got, bytes.TrimSpace(golden)) {
		t.Errorf("the encoding is no longer that of %s:\n%s", path, got)
	}
	if got, err := Parse(golden); err != nil || !reflect.DeepEqual(got, sample()) {
		t.Errorf("%s reads as %+v, error %v", path, got, err)
	}
}

func TestAnyOwnersSurviveEncoding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	names := []string{"", "a", "b", "c", "d"}
	for range 200 {
		l := sample()
		l.Owners = nil
		for end := uint64(random.IntN(3)); end < 1<<32-1; end += 1 + random.Uint64N(1<<random.IntN(34)) {
			l.Owners = l.Owners.Append(uint32(end), names[random.IntN(len(names))])
		}
		l.Owners = l.Owners.Append(1<<32-1, names[random.IntN(len(names))])
		if got, err := Parse(l.Encode()); err != nil || !reflect.DeepEqual(got, l) {
			t.Fatalf("%s reads as %+v, error %v", l.Encode(), got, err)
		}
	}
}

func TestASettledLayoutHasNoExceptions(t *testing.T) {
	l := sample()
	l.Owners = ringOf([]string{"a", "c"})
	if data := l.Encode(); !bytes.HasSuffix(data, []byte(`"ring":["a","c"]}`)) {
		t.Errorf("it is %s", data)
	}
}

func TestBadLayouts(t *testing.T) {
	good := string(sample().Encode())
	for _, test := range []struct{ from, to, want string }{
		{`"format":1`, `"format":2`, "has format 2"},
		{`"format":1`, `"format":0`, "not the layout"},
		{`{`, `[`, "not the layout"},
		{`"s3cret"`, `""`, "not the layout"},
		{`"ring":["a"`, `"ring":["e"`, "not the layout"},
		{`"exceptions":[`, `"exceptions":[[5,4,0],`, "not the layout"},
		{`"exceptions":[`, `"exceptions":[[0,4294967295,0],`, "not the layout"},
		{`,-1]`, `,3]`, "not the layout"},
		{`"10.0.0.3:11211"`, `"/run/socket:1"`, "not the layout"},
		{`[{"address":"10.0.0.3:11211"}]`, `[]`, "not the layout"},
		{`"target":["c"]`, `"target":[]`, "not the layout"},
		{`"lease_ns":2`, `"lease_ns":-2`, "not the layout"},
	} {
		if _, err := Parse([]byte(strings.Replace(good, test.from, test.to, 1))); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("with %s for %s: %v", test.to, test.from, err)
		}
	}
}

// FuzzParse requires that a machine can run on whatever parses, and that it survives encoding.
func FuzzParse(f *testing.F) {
	f.Add(sample().Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := Parse(data)
		if err != nil {
			return
		}
		if again, err := Parse(l.Encode()); err != nil || !reflect.DeepEqual(again, l) {
			t.Fatalf("%s reads as %+v, error %v", l.Encode(), again, err)
		}
		m := New(Config{Name: "a", Self: Node{Addr: "10.0.0.1:11211"}, Run: 2, Secret: "s"}, time.Second)
		m.SetRole(time.Second, Role{Leads: true})
		for now := time.Second; now < 3*time.Second; now += 400 * time.Millisecond {
			m.Stored(now, Answer{Layout: l, Listed: map[string]Node{"a": {Addr: "10.0.0.1:11211"}, "c": {Addr: "10.0.0.4:11211"}}})
			if request := m.Ready().Request; request != nil && request.Next != nil {
				l = request.Next
			}
		}
	})
}
