package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

// modelTree is a b+tree whose elements have no value and the eflag bkey%3.
type modelTree struct {
	key     string
	bkeys   []int // Ascending.
	missing bool
	// trimmed is -1 if the region lies below the elements, 1 if above, or 0.
	trimmed int
}

func (t *modelTree) edge() int {
	if t.trimmed < 0 {
		return t.bkeys[0]
	}
	return t.bkeys[len(t.bkeys)-1]
}

func (t *modelTree) lost(bkey int) bool { return t.trimmed*(bkey-t.edge()) > 0 }

// commands fills the tree, and trims it by an insert that it has no room for.
func (t *modelTree) commands() string {
	if t.missing {
		return ""
	}
	action := map[int]string{-1: "smallest_trim", 0: "error", 1: "largest_trim"}[t.trimmed]
	text := fmt.Sprintf("bop create %s 0 0 %d %s noreply\r\n", t.key, len(t.bkeys), action)
	for _, bkey := range append(slices.Clone(t.bkeys), t.edge()+t.trimmed) {
		text += fmt.Sprintf("bop insert %s %d 0x0%d 0 noreply\r\n\r\n", t.key, bkey, bkey%3)
	}
	return text
}

type modelMerge struct {
	from, to, offset, count int
	// eflag is what the filter wants, or -1 for no filter.
	eflag int
	form  string
}

type modelElement struct {
	key  string
	bkey int
}

func (m modelMerge) command() string {
	filter := ""
	if m.eflag >= 0 {
		filter = fmt.Sprintf("0 EQ 0x0%d", m.eflag)
	}
	return fmt.Sprintf("bop smget %%s %d..%d %s %d %d %s", m.from, m.to, filter, m.offset, m.count, m.form)
}

func (m modelMerge) direction() int { return cmp.Or(cmp.Compare(m.to, m.from), 1) }

func (m modelMerge) order(a, b modelElement) int {
	return m.direction() * cmp.Or(cmp.Compare(a.bkey, b.bkey), cmp.Compare(a.key, b.key))
}

func (m modelMerge) matches(t *modelTree) (elements []modelElement) {
	for _, bkey := range t.bkeys {
		if bkey >= min(m.from, m.to) && bkey <= max(m.from, m.to) && (m.eflag < 0 || bkey%3 == m.eflag) {
			elements = append(elements, modelElement{t.key, bkey})
		}
	}
	return elements
}

// reply is the plainest reading of the rules: gather everything, sort, then cut.
func (m modelMerge) reply(trees []*modelTree) string {
	old := m.form == ""
	var all, cuts []modelElement
	var missed []string
	for _, t := range trees {
		matches := m.matches(t)
		switch {
		case t.missing && old:
			missed = append(missed, t.key)
		case t.missing:
			missed = append(missed, t.key+" NOT_FOUND")
		case old && (t.lost(m.from) || t.lost(m.to) && len(matches) == 0):
			return "OUT_OF_RANGE\r\n"
		case t.lost(m.from):
			missed = append(missed, t.key+" OUT_OF_RANGE")
		case t.lost(m.to) && old:
			all, cuts = append(all, matches...), append(cuts, slices.MaxFunc(matches, m.order))
		case t.lost(m.to):
			all, cuts = append(all, matches...), append(cuts, modelElement{t.key, t.edge()})
		default:
			all = append(all, matches...)
		}
	}
	slices.SortFunc(all, m.order)
	slices.SortStableFunc(cuts, func(a, b modelElement) int { return m.direction() * (a.bkey - b.bkey) })
	if old && len(cuts) > 0 {
		all = slices.DeleteFunc(all, func(e modelElement) bool { return m.direction()*(e.bkey-cuts[0].bkey) > 0 })
	}
	if m.form == "unique" {
		all = slices.CompactFunc(all, func(a, b modelElement) bool { return a.bkey == b.bkey })
	}
	return m.render(all[min(m.offset, len(all)):min(m.offset+m.count, len(all))], missed, cuts)
}

func (m modelMerge) render(returned []modelElement, missed []string, cuts []modelElement) string {
	part := func(heading string, lines []string) string {
		return strings.Join(append([]string{fmt.Sprint(heading, " ", len(lines))}, lines...), "\r\n") + "\r\n"
	}
	var elements, trimmed []string
	last := "END"
	for i, e := range returned {
		elements = append(elements, fmt.Sprintf("%s 0 %d 0x0%d 0 ", e.key, e.bkey, e.bkey%3))
		if i > 0 && returned[i-1].bkey == e.bkey {
			last = "DUPLICATED"
		}
	}
	if m.form == "" {
		if len(cuts) > 0 && len(returned) < m.count {
			last = strings.TrimPrefix(last+"_TRIMMED", "END_")
		}
		return part("VALUE", elements) + part("MISSED_KEYS", missed) + last + "\r\n"
	}
	for _, cut := range cuts {
		if len(returned) < m.count || m.direction()*(cut.bkey-returned[m.count-1].bkey) < 0 {
			trimmed = append(trimmed, fmt.Sprint(cut.key, " ", cut.bkey))
		}
	}
	return part("ELEMENTS", elements) + part("MISSED_KEYS", missed) + part("TRIMMED_KEYS", trimmed) + last + "\r\n"
}

func TestSmgetAgreesWithAModel(t *testing.T) {
	const bkeys = 60
	withCollections(t, config.Arcus, func(t *testing.T, s *servertest.Server) {
		c, random := s.Dial(), rand.New(rand.NewPCG(3, 0))
		trees := make([]*modelTree, 100)
		for i := range trees {
			tree := &modelTree{key: fmt.Sprint("t", i), missing: i%10 == 9, trimmed: []int{-1, 1, 0, 0, 0}[i%5]}
			for _, n := range random.Perm(bkeys)[:1+random.IntN(20)] {
				tree.bkeys = append(tree.bkeys, n+1)
			}
			slices.Sort(tree.bkeys)
			c.Send(tree.commands())
			trees[i] = tree
		}
		for range 3000 {
			m := modelMerge{
				from: random.IntN(bkeys + 2), to: random.IntN(bkeys + 2), offset: random.IntN(3) * 2, count: 1 + random.IntN(1<<random.IntN(8)),
				eflag: max(random.IntN(6)-3, -1), form: []string{"", "", "duplicate", "unique"}[random.IntN(4)],
			}
			random.Shuffle(len(trees), func(i, j int) { trees[i], trees[j] = trees[j], trees[i] })
			named := trees[:1+random.IntN(len(trees)>>random.IntN(6))]
			var keys []string
			for _, tree := range named {
				keys = append(keys, tree.key)
			}
			request := withNames(m.command(), keys)
			c.Send(request)
			for want := range strings.Lines(m.reply(named)) {
				if got := c.Line() + "\r\n"; got != want {
					t.Fatalf("%sgot %q, want %q", request, got, want)
				}
			}
		}
	})
}

func TestSmgetReportsTheFirstFailureInRequestOrder(t *testing.T) {
	withCollections(t, config.Arcus, func(_ *testing.T, s *servertest.Server) {
		c := s.Dial()
		c.Send(barsToLines("set kv 0 0 0 noreply||bop insert hex 0x01 0 create 0 noreply||bop insert b 1 0 create 0 noreply||"))
		for range 20 { // The trees are read in a different order each time.
			c.Send(withNames("bop smget %s 0..9 5 unique", []string{"b", "x", "kv", "hex", "hex", "b"}))
			c.Send(withNames("bop smget %s 0..9 5", []string{"b", "x", "hex", "kv", "kv"}))
			c.Send(withNames("bop smget %s 0..9 5", []string{"b", "b", "kv", "b"}))
			c.Receive("TYPE_MISMATCH\r\nBKEY_MISMATCH\r\nCLIENT_ERROR bad data chunk\r\n")
		}
	})
}
