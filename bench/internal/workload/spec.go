package workload

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
)

// A Spec describes an endless mix of reads and writes.
type Spec struct {
	Name               string
	Connections, Depth int
	Keys               int // Items, or trees.
	Sizes              Sizes
	SetPercent         int
	KeysPerGet         int     // Keys in a get, or elements in a range.
	Zipf               float64 // The exponent of the keys' popularity; 0 is uniform.
	Needs              Feature // The commands that the mix uses, if not the classic text ones.
	Web                bool    // The mix is a web application's, and KeysPerGet is the most keys in a get.
	CacheMiB           int     // If set, the size of a cache that is too small for the data.
	InOrder            bool    // Sets take the keys in turn, so each stores the one written longest ago.
	NewKeys            bool    // Each set adds a key, where it would replace one.
	MayMiss            bool
	Numbers            []int32 // The items' numbers, unless they are the first Keys.
}

var presets = []Spec{
	{Name: "single", Depth: 1, Keys: 500_000, Sizes: Size(100), SetPercent: 10, KeysPerGet: 1},
	{Name: "pipelined", Depth: 16, Keys: 500_000, Sizes: Size(100), SetPercent: 10, KeysPerGet: 1},
	{Name: "writes", Depth: 16, Keys: 500_000, Sizes: Size(100), SetPercent: 100, KeysPerGet: 1},
	{Name: "multiget", Depth: 1, Keys: 500_000, Sizes: Size(100), KeysPerGet: 32},
	{Name: "large", Depth: 1, Keys: 5_000, Sizes: Size(32 << 10), SetPercent: 10, KeysPerGet: 1},
	{Name: "btree", Depth: 16, Keys: 100, Sizes: Size(ElementBytes), SetPercent: 10, KeysPerGet: 20, Needs: Btrees},
	{Name: "meta", Depth: 16, Keys: 500_000, Sizes: Size(100), SetPercent: 10, KeysPerGet: 1, Needs: Meta},
	{Name: "binary", Depth: 16, Keys: 500_000, Sizes: Size(100), SetPercent: 10, KeysPerGet: 1, Needs: Binary},
	{Name: "mixed", Depth: 4, Keys: 300_000, Sizes: SizeRange(32, 4<<10), SetPercent: 10, KeysPerGet: 8, Web: true},
	{Name: "evicting", Depth: 16, Keys: 500_000, Sizes: Size(100), SetPercent: 100, KeysPerGet: 1, CacheMiB: 32, InOrder: true, MayMiss: true},
}

// Names lists the standard workloads.
func Names() (names []string) {
	for _, s := range presets {
		names = append(names, s.Name)
	}
	return names
}

// Named returns a standard workload.
func Named(name string) (Spec, error) {
	for _, s := range presets {
		if s.Name == name {
			s.Connections = 50
			return s, nil
		}
	}
	return Spec{}, fmt.Errorf("unknown workload %q: choose from %s", name, strings.Join(Names(), ", "))
}

// Check refuses combinations that would take the generator too much memory.
func (s Spec) Check() error {
	const partBytes, limit = 200, 4 << 30
	if s.Needs == Btrees && (s.Sizes.Max() > 16_000 || s.Keys > 1_000_000) {
		return errors.New("the btree workload takes values of up to 16000 bytes and up to 1000000 keys")
	}
	if s.Connections*s.Depth*(s.Sizes.Max()+s.KeysPerGet*partBytes) > limit {
		return errors.New("over 4 GiB of requests would be in flight: lower the connections, depth or value size")
	}
	return nil
}

// MiB returns a cache size that holds the workload's data with room to spare.
func (s Spec) MiB() int {
	count := s.Keys
	if s.Needs == Btrees {
		count *= CollectionElements
	}
	return 64 + count*(s.Sizes.Max()*3/2+160)>>20
}

func (s Spec) String() string {
	format, reads := "%d connections, depth %d, %d keys, %s-byte values, %d%% sets, %s", fmt.Sprintf("%d per get", s.KeysPerGet)
	switch {
	case s.Needs == Btrees:
		format, reads = "%d connections, depth %d, %d trees, %s-byte elements, %d%% upserts, %s", fmt.Sprintf("%d per range", s.KeysPerGet)
	case s.Needs != "":
		reads = "1 per get, " + string(s.Needs)
	case s.Web:
		reads = "1 to " + reads + ", with misses, touches and deletes"
	}
	text := fmt.Sprintf(format, s.Connections, s.Depth, s.Keys, s.Sizes, s.SetPercent, reads)
	if s.CacheMiB > 0 {
		text += fmt.Sprintf(", for a cache of %d MiB", s.CacheMiB)
	}
	if s.Zipf > 0 {
		text += fmt.Sprintf(", Zipf %g", s.Zipf)
	}
	return text
}

// Fill returns a source that stores all that the mix reads.
func (s Spec) Fill() Source {
	switch {
	case s.Needs == Btrees:
		return s.fillTrees()
	case s.Web:
		return s.fillWeb()
	}
	return Items{Count: s.Keys, Sizes: s.Sizes, Numbers: s.Numbers}.Store()
}

// Mix returns the requests of one thread out of several. They are the same on every call.
func (s Spec) Mix(thread, threads int) Source {
	random := rand.New(rand.NewPCG(1, uint64(thread)))
	keys := newPicker(random, s.Keys, s.Zipf)
	switch {
	case s.Needs == Btrees:
		return s.treeMix(random, keys)
	case s.Needs == Meta:
		return s.singleKeyMix(random, keys, (*Exchange).metaGet, (*Exchange).metaSet)
	case s.Needs == Binary:
		return s.singleKeyMix(random, keys, (*Exchange).binaryGet, (*Exchange).binarySet)
	case s.Web:
		return s.webMix(random, keys)
	}
	return s.textMix(random, keys, thread, threads)
}

// onMiss returns nil if a miss is a wrong reply.
func (s Spec) onMiss() func(id int) {
	if s.MayMiss {
		return ignoreMiss
	}
	return nil
}

// singleKeyMix is for the protocols whose get takes one key.
func (s Spec) singleKeyMix(random *rand.Rand, keys *picker, get func(e *Exchange, id, size int, mayMiss bool), set func(e *Exchange, id, size int)) Source {
	return func(e *Exchange) bool {
		id := numberAt(s.Numbers, keys.next())
		if random.IntN(100) < s.SetPercent {
			set(e, id, s.Sizes.Of(id))
		} else {
			get(e, id, s.Sizes.Of(id), s.MayMiss)
		}
		return true
	}
}

func (s Spec) textMix(random *rand.Rand, keys *picker, thread, threads int) Source {
	ids, newKey, onMiss := make([]int, s.KeysPerGet), s.Keys+thread, s.onMiss()
	oldest := thread
	return func(e *Exchange) bool {
		switch {
		case random.IntN(100) >= s.SetPercent:
			for i := range ids {
				ids[i] = numberAt(s.Numbers, keys.next())
			}
			e.get(ids, s.Sizes, onMiss)
		case s.NewKeys:
			e.set(newKey, s.Sizes.Of(newKey))
			newKey += threads
		case s.InOrder:
			id := numberAt(s.Numbers, oldest%s.Keys)
			e.set(id, s.Sizes.Of(id))
			oldest += threads
		default:
			id := numberAt(s.Numbers, keys.next())
			e.set(id, s.Sizes.Of(id))
		}
		return true
	}
}
