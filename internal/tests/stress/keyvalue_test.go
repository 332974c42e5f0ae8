package stress

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/quiver-cache/quiver/internal/tests/binarytest"
)

// neverACAS is a token that no item has.
const neverACAS = "4611686018427387903"

// maxSuffixBytes keeps a run of appends from reaching the largest item.
const maxSuffixBytes = 2000

// onValue returns a command of any protocol that reads a key or stores value there.
func (g *generator) onValue(key, value string, mayAppend bool) (string, rule) {
	if g.oneIn(2) {
		return g.read(key)
	}
	stored := &item{flags: g.IntN(1000), value: value}
	classic := func(verb, value, token string) string {
		return lines("%s %s %d %d %d%s|%s|", verb, key, stored.flags, g.exptime(), len(value), token, value)
	}
	meta := func(flag, value string) string {
		return lines("ms %s %d F%d %s|%s|", key, len(value), stored.flags, flag, value)
	}
	token, suffix := cmp.Or(g.tokens[key], neverACAS), value[:min(len(value), maxSuffixBytes)]
	switch n := g.IntN(20); {
	case n == 0:
		return classic("add", value, ""), add("STORED\r\n", "NOT_STORED\r\n", stored)
	case n == 1:
		return meta("ME", value), add("HD\r\n", "NS\r\n", stored)
	case n == 2:
		return classic("replace", value, ""), ifPresent("NOT_STORED\r\n", becomes("STORED\r\n", stored))
	case n == 3:
		return meta("MR", value), ifPresent("NS\r\n", becomes("HD\r\n", stored))
	case n == 4 || n == 5:
		return classic("cas", value, " "+token), ifPresent("NOT_FOUND\r\n", swap(token, "STORED\r\n", "EXISTS\r\n", stored))
	case n == 6:
		return meta("C"+token, value), ifPresent("NF\r\n", swap(token, "HD\r\n", "EX\r\n", stored))
	case n == 7:
		return lines("md %s C%s|", key, token), ifPresent("NF\r\n", swap(token, "HD\r\n", "EX\r\n", nil))
	case n == 8:
		return remove(key)
	case n == 9:
		return binarytest.Packet{Opcode: binarytest.Delete, Key: key}.Request(), ifPresent(binaryMiss, becomes(binaryOK, nil))
	case n == 10 && mayAppend:
		return classic("append", suffix, ""), ifPresent("NOT_STORED\r\n", surround("", suffix, "STORED\r\n"))
	case n == 11 && mayAppend:
		return classic("prepend", suffix, ""), ifPresent("NOT_STORED\r\n", surround(suffix, "", "STORED\r\n"))
	case n == 12 && mayAppend:
		return meta("MA", suffix), ifPresent("NS\r\n", surround("", suffix, "HD\r\n"))
	case n == 13:
		return binarytest.Store(binarytest.Set, key, value).Request(), becomes(binaryOK, &item{value: value})
	case n < 17:
		return meta("MS", value), becomes("HD\r\n", stored)
	default:
		return classic("set", value, ""), becomes("STORED\r\n", stored)
	}
}

func remove(key string) (string, rule) {
	return lines("delete %s|", key), ifPresent("NOT_FOUND\r\n", becomes("DELETED\r\n", nil))
}

func add(success, failure string, stored *item) rule {
	return func(it *item, _ string) (string, *item) {
		if it != nil {
			return failure, it
		}
		return success, stored
	}
}

// swap needs no more than the CAS values that were seen: the token comes from a
// read that has ended, so a version that nobody has read cannot have it.
func swap(token, success, failure string, stored *item) rule {
	return func(it *item, _ string) (string, *item) {
		if it.cas != token {
			return failure, it
		}
		return success, stored
	}
}

func surround(before, after, reply string) rule {
	return func(it *item, _ string) (string, *item) {
		return reply, &item{flags: it.flags, value: before + it.value + after}
	}
}

func (g *generator) read(key string) (string, rule) {
	plain := ifPresent("END\r\n", func(it *item, _ string) (string, *item) { return it.hit(key) + "END\r\n", it })
	switch g.IntN(8) {
	case 0, 1:
		return gets(key)
	case 2:
		return lines("mg %s v f c|", key), ifPresent("EN\r\n", func(it *item, got string) (string, *item) {
			it = it.withCAS(got)
			return lines("VA %d f%d c%s|%s|", len(it.value), it.flags, it.cas, it.value), it
		})
	case 3:
		return binarytest.Packet{Opcode: binarytest.Get, Key: key}.Request(), ifPresent(binaryMiss, func(it *item, _ string) (string, *item) {
			return lines("%s%08x%s", binaryOK, it.flags, it.value), it
		})
	case 4:
		return lines("gat %d %s|", g.exptime(), key), plain
	case 5:
		return lines("touch %s %d|", key, g.exptime()), ifPresent("NOT_FOUND\r\n", func(it *item, _ string) (string, *item) { return "TOUCHED\r\n", it })
	default:
		return lines("get %s|", key), plain
	}
}

func gets(key string) (string, rule) {
	return lines("gets %s|", key), ifPresent("END\r\n", func(it *item, got string) (string, *item) {
		it = it.withCAS(got)
		return lines("VALUE %s %d %d %s|%s|END|", key, it.flags, len(it.value), it.cas, it.value), it
	})
}

// hit is an item's part of the reply to a get.
func (it *item) hit(key string) string {
	return lines("VALUE %s %d %d|%s|", key, it.flags, len(it.value), it.value)
}

// withCAS takes the CAS value from a reply, unless it is known.
func (it *item) withCAS(reply string) *item {
	return &item{flags: it.flags, value: it.value, cas: cmp.Or(it.cas, casIn(reply), "none")}
}

// casIn returns the CAS value in a reply to gets or mg, or nothing.
func casIn(reply string) string {
	first, _, _ := strings.Cut(reply, "\r\n")
	switch words := strings.Fields(first); {
	case len(words) == 5 && words[0] == "VALUE" && strings.Contains(words[1], ":"):
		return strings.Clone(words[4])
	case len(words) == 4 && words[0] == "VA":
		return strings.Clone(words[3][1:])
	default:
		return ""
	}
}

func (g *generator) onCounter(key string) (string, rule) {
	delta := 1 + g.IntN(100)
	switch g.IntN(8) {
	case 0, 1:
		return lines("incr %s %d|", key, delta), ifPresent("NOT_FOUND\r\n", count(delta, false))
	case 2:
		return lines("decr %s %d|", key, delta), ifPresent("NOT_FOUND\r\n", count(-delta, false))
	case 3, 4:
		return lines("ma %s v N0 J7 D%d|", key, delta), func(it *item, got string) (string, *item) {
			if it == nil {
				return "VA 1\r\n7\r\n", &item{value: "7"}
			}
			return count(delta, true)(it, got)
		}
	default:
		return g.onValue(key, strconv.Itoa(g.IntN(1e6)), false)
	}
}

func count(delta int, meta bool) rule {
	return func(it *item, _ string) (string, *item) {
		n, _ := strconv.Atoi(it.value) // A counter's key gets only numbers.
		next := &item{flags: it.flags, value: strconv.Itoa(max(n+delta, 0))}
		if meta {
			return lines("VA %d|%s|", len(next.value), next.value), next
		}
		return next.value + "\r\n", next
	}
}
