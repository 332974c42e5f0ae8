package stress

import (
	"slices"
	"strconv"
	"strings"
)

const (
	notFound  = "NOT_FOUND\r\n"
	noElement = "NOT_FOUND_ELEMENT\r\n"
	firstName = 1000
)

func (e element) line() string {
	words := slices.DeleteFunc([]string{e.name, e.eflag, strconv.Itoa(len(e.value)), e.value}, func(w string) bool { return w == "" })
	return strings.Join(words, " ") + "\r\n"
}

func linesOf(label string, elements []element) string {
	var text strings.Builder
	for _, e := range elements {
		text.WriteString(label + e.line())
	}
	return text.String()
}

// splice returns the item with its elements from start up to end replaced.
func (it *item) splice(start, end int, with ...element) *item {
	return &item{elements: slices.Concat(it.elements[:start], with, it.elements[end:])}
}

// find returns the place of a name among those of a map or a tree, which are sorted.
func (it *item) find(name string) (int, bool) {
	return slices.BinarySearchFunc(it.elements, name, func(e element, name string) int { return strings.Compare(e.name, name) })
}

func (g *generator) name() string { return strconv.Itoa(firstName + g.IntN(2*g.maxCount)) }

// member returns one of the possible members of a set.
func (g *generator) member() string {
	n := g.IntN(2 * g.maxCount)
	return letters[n*8:][:8+n*n%g.elementBytes]
}

// insertion returns a command that adds an element, and creates the collection if need be.
func (g *generator) insertion(key string) (string, rule) {
	var request string
	var r rule
	e, most := element{value: g.text(g.elementBytes)}, g.maxCount
	create := lines("create 0 %d %d", g.exptime(), most)
	switch verb := pick(g, "insert", "upsert"); kindOf(key) {
	case listKey:
		index := pick(g, 0, 1, -1, -1)
		request, r = lines("lop insert %s %d %d %s", key, index, len(e.value), create), insertAt(e, index, most)
	case setKey:
		e.value = g.member()
		request, r = lines("sop insert %s %d %s", key, len(e.value), create), insertMember(e, most)
	case mapKey:
		e.name = g.name()
		request, r = lines("mop %s %s %s %d %s", verb, key, e.name, len(e.value), create), insertNamed(e, verb, most, false)
	default:
		if e.name, e.eflag = g.name(), pick(g, "0x01", "0x02"); g.oneIn(3) {
			e.value = strconv.Itoa(g.IntN(1000))
		}
		request = lines("bop %s %s %s %s %d %s smallest_silent_trim", verb, key, e.name, e.eflag, len(e.value), create)
		r = insertNamed(e, verb, most, true)
	}
	return lines("%s|%s|", request, e.value), func(it *item, got string) (string, *item) {
		if it != nil {
			return r(it, got)
		}
		want, next := r(new(item), got)
		if want != "STORED\r\n" {
			return want, nil
		}
		return "CREATED_STORED\r\n", next
	}
}

func insertAt(e element, index, most int) rule {
	return func(it *item, _ string) (string, *item) {
		at := index
		if index < 0 {
			at = len(it.elements)
		}
		switch {
		case at > len(it.elements):
			return "OUT_OF_RANGE\r\n", it
		case len(it.elements) < most:
			return "STORED\r\n", it.splice(at, at, e)
		case index < 0:
			return "STORED\r\n", it.splice(at, at, e).splice(0, 1)
		default:
			return "STORED\r\n", it.splice(at, at, e).splice(most, most+1)
		}
	}
}

func insertMember(e element, most int) rule {
	return func(it *item, _ string) (string, *item) {
		at, found := slices.BinarySearchFunc(it.elements, e, func(a, b element) int { return strings.Compare(a.value, b.value) })
		switch {
		case len(it.elements) == most:
			return "OVERFLOWED\r\n", it
		case found:
			return "ELEMENT_EXISTS\r\n", it
		default:
			return "STORED\r\n", it.splice(at, at, e)
		}
	}
}

func insertNamed(e element, verb string, most int, trims bool) rule {
	return func(it *item, _ string) (string, *item) {
		switch at, found := it.find(e.name); {
		case found && verb == "upsert":
			return "REPLACED\r\n", it.splice(at, at+1, e)
		case found:
			return "ELEMENT_EXISTS\r\n", it
		case len(it.elements) < most:
			return "STORED\r\n", it.splice(at, at, e)
		case !trims:
			return "OVERFLOWED\r\n", it
		case at == 0:
			return "OUT_OF_RANGE\r\n", it
		default:
			return "STORED\r\n", it.splice(at, at, e).splice(0, 1)
		}
	}
}

// chooser returns the places of the elements that a command selects, in the order of its reply.
type chooser func(it *item, got string) []int

func where(test func(at int, e element) bool) chooser {
	return func(it *item, _ string) (places []int) {
		for at, e := range it.elements {
			if test(at, e) {
				places = append(places, at)
			}
		}
		return places
	}
}

// anyOf accepts the elements that the reply has, if they are distinct and as
// many as were asked for. A count of 0 asks for all.
func anyOf(count int) chooser {
	return func(it *item, got string) (places []int) {
		unused, wanted := map[string]int{}, len(it.elements)
		if count > 0 {
			wanted = min(count, wanted)
		}
		for at, e := range it.elements {
			unused[e.line()] = at
		}
		for line := range strings.Lines(got) {
			if at, ok := unused[line]; ok {
				places = append(places, at)
				delete(unused, line)
			}
		}
		for _, at := range unused { // Any of these shows that the reply is short.
			places = append(places, at)
		}
		return places[:wanted]
	}
}

func (it *item) at(places []int) (elements []element) {
	for _, at := range places {
		elements = append(elements, it.elements[at])
	}
	return elements
}

// selection is the rule of a get or a delete whose line has the given ending.
func selection(verb, ending string, choose chooser) rule {
	return ifPresent(notFound, func(it *item, got string) (want string, next *item) {
		places := choose(it, got)
		if len(places) == 0 {
			return noElement, it
		}
		if verb == "get" {
			want = lines("VALUE 0 %d|", len(places)) + linesOf("", it.at(places))
		}
		if verb == "get" && ending == "" {
			return want + "END\r\n", it
		}
		next = &item{elements: it.at(where(func(at int, _ element) bool { return !slices.Contains(places, at) })(it, got))}
		if len(next.elements) == 0 && ending == " drop" {
			return want + "DELETED_DROPPED\r\n", nil
		}
		return want + "DELETED\r\n", next
	})
}

// access returns the verb and the ending of a command that selects elements.
func (g *generator) access() (verb, ending string) {
	if g.oneIn(4) {
		return "delete", pick(g, "", " drop")
	}
	return "get", pick(g, "", "", "", "", " delete", " drop")
}

// onCollection returns a command that all types have, or else one from special.
func (g *generator) onCollection(key string, special func(string) (string, rule)) (string, rule) {
	switch n := g.IntN(40); {
	case n < 18:
		return g.insertion(key)
	case n == 18:
		return remove(key)
	case n == 19:
		return lines("getattr %s count|", key), ifPresent(notFound, func(it *item, _ string) (string, *item) {
			return lines("ATTR count=%d|END|", len(it.elements)), it
		})
	case n == 20:
		return lines("setattr %s expiretime=%d|", key, g.exptime()), ifPresent(notFound, func(it *item, _ string) (string, *item) { return "OK\r\n", it })
	case n == 21:
		action := map[byte]string{treeKey: " smallest_silent_trim"}[kindOf(key)]
		return lines("%cop create %s 0 0 %d%s|", kindOf(key), key, g.maxCount, action), add("CREATED\r\n", "EXISTS\r\n", new(item))
	default:
		return special(key)
	}
}

func (g *generator) onList(key string) (string, rule) {
	verb, ending := g.access()
	first := g.IntN(3)
	last := first + g.IntN(3)
	if verb == "get" && ending == "" {
		last += g.IntN(g.maxCount)
	}
	return lines("lop %s %s %d..%d%s|", verb, key, first, last, ending),
		selection(verb, ending, where(func(at int, _ element) bool { return at >= first && at <= last }))
}

func (g *generator) onSet(key string) (string, rule) {
	member := g.member()
	isMember := where(func(_ int, e element) bool { return e.value == member })
	switch verb, ending := g.access(); {
	case verb == "delete":
		return lines("sop delete %s %d%s|%s|", key, len(member), ending, member), selection(verb, ending, isMember)
	case g.oneIn(2):
		return lines("sop exist %s %d|%s|", key, len(member), member), ifPresent(notFound, func(it *item, got string) (string, *item) {
			return []string{"NOT_EXIST\r\n", "EXIST\r\n"}[len(isMember(it, got))], it
		})
	default:
		count := pick(g, 0, 1, 1, 2)
		return lines("sop get %s %d%s|", key, count, ending), selection(verb, ending, anyOf(count))
	}
}

func (g *generator) onMap(key string) (string, rule) {
	names := slices.Compact(slices.Sorted(slices.Values([]string{g.name(), g.name(), g.name()})))
	switch verb, ending := g.access(); {
	case g.oneIn(4):
		value := g.text(g.elementBytes)
		return lines("mop update %s %s %d|%s|", key, names[0], len(value), value), update(names[0], value)
	case verb == "get" && g.oneIn(3):
		return lines("mop get %s 0 0%s|", key, ending), selection(verb, ending, anyOf(0))
	default:
		list := strings.Join(names, " ")
		return lines("mop %s %s %d %d%s|%s|", verb, key, len(list), len(names), ending, list),
			selection(verb, ending, where(func(_ int, e element) bool { return slices.Contains(names, e.name) }))
	}
}

// ifNamed makes a rule of one that needs the element with a name.
func ifNamed(name string, r func(it *item, at int) (string, *item)) rule {
	return ifPresent(notFound, func(it *item, _ string) (string, *item) {
		if at, found := it.find(name); found {
			return r(it, at)
		}
		return noElement, it
	})
}

func (it *item) withValue(at int, value string) *item {
	return it.splice(at, at+1, element{it.elements[at].name, it.elements[at].eflag, value})
}

func update(name, value string) rule {
	return ifNamed(name, func(it *item, at int) (string, *item) { return "UPDATED\r\n", it.withValue(at, value) })
}

// scan returns a range of bkeys, perhaps downwards and perhaps with a filter, and what it selects.
func (g *generator) scan() (words string, choose chooser) {
	from, to, eflag := g.name(), g.name(), pick(g, "", "0x01")
	if words = from + ".." + to; eflag != "" {
		words += " 0 EQ " + eflag
	}
	matches := where(func(_ int, e element) bool {
		return e.name >= min(from, to) && e.name <= max(from, to) && (eflag == "" || e.eflag == eflag)
	})
	return words, func(it *item, got string) []int {
		places := matches(it, got)
		if from > to {
			slices.Reverse(places)
		}
		return places
	}
}

func firstOf(count int, choose chooser) chooser {
	return func(it *item, got string) []int {
		places := choose(it, got)
		return places[:min(count, len(places))]
	}
}

func (g *generator) onTree(key string) (string, rule) {
	bkey := g.name()
	scan, choose := g.scan()
	switch g.IntN(10) {
	case 0:
		value := g.text(g.elementBytes)
		return lines("bop update %s %s %d|%s|", key, bkey, len(value), value), update(bkey, value)
	case 1:
		return lines("bop incr %s %s 3|", key, bkey), ifNamed(bkey, func(it *item, at int) (string, *item) {
			n, err := strconv.Atoi(it.elements[at].value)
			if err != nil {
				return "CLIENT_ERROR cannot increment or decrement non-numeric value\r\n", it
			}
			return lines("%d|", n+3), it.withValue(at, strconv.Itoa(n+3))
		})
	case 2:
		return lines("bop position %s %s asc|", key, bkey), ifNamed(bkey, func(it *item, at int) (string, *item) {
			return lines("POSITION=%d|", at), it
		})
	case 3:
		return lines("bop pwg %s %s asc 1|", key, bkey), ifNamed(bkey, func(it *item, at int) (string, *item) {
			around := it.elements[max(at-1, 0):min(at+2, len(it.elements))]
			return lines("VALUE %d 0 %d %d|%sEND|", at, len(around), min(at, 1), linesOf("", around)), it
		})
	case 4:
		return lines("bop gbp %s asc 1..3|", key), selection("get", "", where(func(at int, _ element) bool { return at >= 1 && at <= 3 }))
	case 5:
		return lines("bop count %s %s|", key, scan), ifPresent(notFound, func(it *item, got string) (string, *item) {
			return lines("COUNT=%d|", len(choose(it, got))), it
		})
	default:
		verb, ending := g.access()
		count := 1 + g.IntN(3)
		if verb == "get" && ending == "" {
			count += g.IntN(g.maxCount)
		}
		return lines("bop %s %s %s %d%s|", verb, key, scan, count, ending), selection(verb, ending, firstOf(count, choose))
	}
}
