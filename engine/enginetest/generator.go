package enginetest

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/quiver-cache/quiver/engine"
)

const maxElementBytes = 32 << 10

// generator makes random requests that a protocol could have produced.
type generator struct {
	*rand.Rand
	now engine.Time
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// skewed returns a number up to most, of which small ones are as likely as large.
func (g *generator) skewed(most int) int { return g.IntN(most>>g.IntN(16) + 1) }

func (g *generator) number() uint64 {
	return pick(g, 0, 1, g.Uint64N(1000), g.Uint64(), 1<<63, math.MaxUint64)
}

func (g *generator) expiry() engine.Time {
	if g.oneIn(12) {
		return pick(g, engine.Expired, engine.Sticky, engine.Sticky-1, g.now)
	}
	return pick(g, engine.Never, g.now+1000, g.now+1+engine.Time(g.IntN(8)))
}

// value is now and then a number or, once in so many times, up to most bytes long.
func (g *generator) value(most, largeOneIn int) []byte {
	switch {
	case g.oneIn(largeOneIn):
		return noise(g.Uint64(), pick(g, most, g.IntN(most), g.skewed(most), g.skewed(most), g.IntN(600)))
	case g.oneIn(2):
		return fmt.Append(nil, g.number())
	}
	return noise(g.Uint64(), g.IntN(48))
}

// request sets each of the options once in three times.
func (g *generator) request(key []byte, options engine.Options) engine.Request {
	for bit := engine.Options(1); bit != 0; bit <<= 1 {
		if !g.oneIn(3) {
			options &^= bit
		}
	}
	return engine.Request{
		Key: key, Options: options, Flags: pick(g, 0, 1, g.Uint32()),
		Mode:   pick(g, engine.ModeSet, engine.Mode(g.IntN(int(engine.ModePrepend)+1))),
		Expiry: g.expiry(), VivifyExpiry: g.expiry(), RecacheBefore: g.now + engine.Time(g.IntN(10)),
		CAS: pick[uint64](g, 0, 0, 1, math.MaxUint64), NewCAS: pick(g, 0, math.MaxUint64, g.Uint64(), g.Uint64()),
		Delta: g.number(), Initial: g.number(),
	}
}

// bkeyStyle is a way of turning small numbers into bkeys, keeping their order.
type bkeyStyle uint8

const (
	denseNumbers bkeyStyle = iota
	sparseNumbers
	shortHex
	longHex // Behind a long common prefix.
	bkeyStyles
)

// shape says what a collection is like and how widely calls range over it.
type shape struct {
	key   []byte
	kind  engine.Type
	style bkeyStyle
	names int // How many indexes, members, fields or bkeys there are to choose from.
	reach int // How many of them one removal may cover.
}

// bkey spells n, which is below 2^18. Hex bkeys vary in length, so that some are
// prefixes of others. A distance has zeros in place of the common prefix.
func (s *shape) bkey(n int, distance bool) engine.Bkey {
	switch s.style {
	case denseNumbers:
		return engine.NumberBkey(uint64(n))
	case sparseNumbers:
		return engine.NumberBkey(uint64(n) * (math.MaxUint64 / uint64(s.names-1)))
	}
	var prefix []byte
	if s.style == longHex {
		prefix = make([]byte, engine.MaxBkeyBytes-3)
		if !distance {
			prefix = noise(0, len(prefix))
		}
	}
	raw := append(prefix, byte(n>>10), byte(n>>2), byte(n<<6))
	for range 2 {
		raw = bytes.TrimSuffix(raw, []byte{0})
	}
	return engine.BkeyOf(raw, true)
}

// name spells a set's member or a map's field. A few are long, and alike but for their end.
func (s *shape) name(n int) []byte {
	width := n % 13
	switch {
	case s.kind == engine.Set && n == 0:
		return []byte{}
	case s.kind == engine.Set && n%499 == 7:
		width = maxElementBytes >> (n / 499 % 8)
	case n%23 == 5:
		width = engine.MaxFieldBytes
	}
	return fmt.Appendf(nil, "%*d", width, n)
}

// tagBytes draws on few values, so that filters often match.
func (g *generator) tagBytes(length int) []byte {
	tag := make([]byte, length)
	for i := range tag {
		tag[i] = pick[byte](g, 0, 1, 0xfe)
	}
	return tag
}

func (g *generator) eflag() []byte {
	if g.oneIn(3) {
		return nil
	}
	return g.tagBytes(pick(g, 1, 2, 2, 4, 1+g.IntN(engine.MaxEflagBytes), engine.MaxEflagBytes))
}

func (g *generator) filter() *engine.Filter {
	if g.oneIn(2) {
		return nil
	}
	f := &engine.Filter{At: pick(g, 0, 0, 1, 29), Length: pick(g, 1, 1, 2), Op: engine.BitOp(g.IntN(4)), Comparison: engine.Comparison(g.IntN(6))}
	f.Values = g.tagBytes(f.Length)
	if f.Comparison <= engine.NotEqual {
		f.Values = g.tagBytes(f.Length * (1 + g.IntN(3)))
	}
	if f.Op != engine.NoBitOp {
		f.Operand = g.tagBytes(f.Length)
	}
	return f
}

func (g *generator) eflagChange() engine.EflagChange {
	return pick(g, engine.EflagChange{Replace: true, Bytes: g.eflag()},
		engine.EflagChange{Op: pick(g, engine.And, engine.Or, engine.Xor), At: g.IntN(3), Bytes: g.tagBytes(1 + g.IntN(2))})
}

// overflow returns one of the type's own actions.
func (g *generator) overflow(kind engine.Type) engine.Overflow {
	for {
		overflow := engine.Overflow(g.IntN(int(engine.LargestSilentTrim) + 1))
		if _, own := overflow.For(kind); own {
			return overflow
		}
	}
}

// attributes suit a small collection.
func (g *generator) attributes(s *shape) engine.Attributes {
	attrs := engine.Attributes{
		Flags: g.Uint32(), Expiry: g.expiry(), Overflow: g.overflow(s.kind), Unreadable: g.oneIn(15), Trimmed: g.oneIn(2),
		MaxCount: pick(g, 1, 2, 3, 5, 5, 8, 12, pick(g, 0, -1, 60_000)),
	}
	if !g.oneIn(3) {
		attrs.MaxBkeyRange = s.bkey(1+g.IntN(s.names-1), true)
	}
	return attrs
}

// span returns two names in either order, at most width apart.
func (g *generator) span(s *shape, width int) (from, to int) {
	from = g.IntN(s.names)
	return from, min(max(from+pick(g, 1, -1)*g.IntN(width+1), 0), s.names-1)
}

// call makes a random call on a collection.
func (g *generator) call(s *shape) call {
	ops := [...][]engine.Op{
		engine.List: {engine.OpRemove, engine.OpRead, engine.OpRead},
		engine.Set:  {engine.OpRemove, engine.OpRead, engine.OpExist},
		engine.Map:  {engine.OpRemove, engine.OpRead, engine.OpRead, engine.OpUpsert, engine.OpUpdate},
		engine.BTree: {
			engine.OpRemove, engine.OpRead, engine.OpRead, engine.OpRead, engine.OpRead, engine.OpUpsert, engine.OpUpdate, engine.OpCount,
			engine.OpIncrement, engine.OpDecrement, engine.OpPosition, engine.OpReadPositions, engine.OpReadAround,
		},
	}
	op := pick(g, ops[s.kind]...)
	if g.IntN(5) < 2 {
		op = engine.OpInsert
	}
	return g.callOf(s, op, g.IntN(s.names))
}

// callOf makes a call. One that concerns a single element takes the name n.
func (g *generator) callOf(s *shape, op engine.Op, n int) call {
	c := on(s.kind, op)
	c.Key, c.Remove = s.key, op == engine.OpRead && g.oneIn(6)
	removes := op == engine.OpRemove || c.Remove
	c.Drop = removes && g.oneIn(2)
	width := s.reach
	if !removes && g.oneIn(250) {
		width = s.names
	}
	if op == engine.OpInsert || op == engine.OpUpsert || op == engine.OpUpdate {
		c.value = g.value(maxElementBytes, 60)
	}
	switch s.kind {
	case engine.List:
		g.listCall(&c, s, width)
	case engine.Set:
		g.setCall(&c, s, n, width)
	case engine.Map:
		g.mapCall(&c, s, n, width)
	default:
		g.treeCall(&c, s, n, width)
	}
	return c
}

func (g *generator) listCall(c *call, s *shape, width int) {
	from, to := g.span(s, width)
	c.Index, c.LastIndex = int64(from), int64(to)
	if g.oneIn(2) {
		c.Index, c.LastIndex = ^c.Index, ^c.LastIndex
	}
	switch {
	case c.Op == engine.OpInsert:
		c.Index, c.LastIndex = pick(g, 0, -1, c.Index, c.Index/4), 0
	case width >= s.names && g.oneIn(2):
		c.LastIndex = pick(g, ^c.LastIndex, math.MinInt32, math.MaxInt32)
	}
}

func (g *generator) setCall(c *call, s *shape, n, width int) {
	switch {
	case c.Op == engine.OpInsert:
		c.value = s.name(n)
	case c.Op != engine.OpRead:
		c.Names = [][]byte{s.name(n)}
	case width < s.names || g.oneIn(2):
		c.Count = 1 + g.IntN(min(width, 1000))
	}
}

func (g *generator) mapCall(c *call, s *shape, n, width int) {
	c.Names = [][]byte{s.name(n)}
	if c.value != nil {
		return
	}
	if width >= s.names && g.oneIn(4) {
		c.Names = nil
		return
	}
	for range g.IntN(min(width, 2000)) {
		c.Names = append(c.Names, s.name(g.IntN(s.names)))
	}
}

func (g *generator) treeCall(c *call, s *shape, n, width int) {
	c.From = s.bkey(n, false)
	c.To = c.From
	switch c.Op {
	case engine.OpInsert, engine.OpUpsert:
		c.Eflag, c.GetTrimmed = g.eflag(), g.oneIn(2)
	case engine.OpUpdate:
		if g.oneIn(3) {
			c.value = nil
		}
		if c.value == nil || g.oneIn(2) {
			c.Change = g.eflagChange()
		}
	case engine.OpIncrement, engine.OpDecrement:
		c.Delta = max(g.number(), 1)
		if g.oneIn(2) {
			c.HasInitial, c.Initial, c.Eflag = true, g.number(), g.eflag()
		}
	case engine.OpPosition:
		c.Descending = g.oneIn(2)
	case engine.OpReadAround:
		c.Descending, c.Count = g.oneIn(2), g.skewed(100)
	case engine.OpReadPositions:
		first, last := g.span(s, width)
		c.Descending, c.Index, c.LastIndex = g.oneIn(2), int64(first/2), int64(last/2)
		if width >= s.names && g.oneIn(10) {
			c.Index = math.MaxUint32
		}
	default:
		g.rangeCall(c, s, width)
	}
}

func (g *generator) rangeCall(c *call, s *shape, width int) {
	from, to := g.span(s, width)
	c.From, c.To, c.Filter = s.bkey(from, false), s.bkey(to, false), g.filter()
	if c.Op != engine.OpCount && g.oneIn(2) {
		c.Count = 1 + g.IntN(width/8+1)
	}
	if c.Op == engine.OpRead && g.oneIn(3) {
		c.Offset = g.IntN(width/8 + 2)
	}
}
