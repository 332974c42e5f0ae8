package stress

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// item is what a key holds, or nil. It is never changed, only replaced.
type item struct {
	flags int
	value string
	// cas is empty until a reply has shown it.
	cas      string
	elements []element
}

type element struct {
	// name is a field, or a bkey of four digits, which sorts as its number does.
	name, eflag, value string
}

func (it *item) equal(other *item) bool {
	if it == nil || other == nil {
		return it == other
	}
	return it.flags == other.flags && it.value == other.value && it.cas == other.cas && slices.Equal(it.elements, other.elements)
}

// rule returns the reply that a command must get from a state, and the next
// state. It looks at the actual reply only for what the server is free to
// choose: a CAS value, or the members of a set and their order.
type rule func(it *item, got string) (want string, next *item)

// command is a request on one key, with its rule.
type command struct {
	key, request string
	rule         rule
}

// The first letter of a key's name, after its prefix, tells what it holds.
const (
	plainKey, counterKey             = 'k', 'n'
	listKey, setKey, mapKey, treeKey = 'l', 's', 'm', 'b'

	everyKind = "knlsmb"
)

func kindOf(key string) byte { return key[strings.IndexByte(key, ':')+1] }

// letters is the text from which every value is cut, so that a model of a full
// cache takes little memory. It has no capitals, so no value looks like a reply.
var letters = func() string {
	random, text := rand.New(rand.NewPCG(1, 1)), make([]byte, 2<<20)
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return string(text)
}()

// generator makes random commands.
type generator struct {
	*rand.Rand
	// Values and elements have up to so many bytes.
	valueBytes, elementBytes int
	// A collection holds maxCount elements, of twice as many possible names.
	maxCount int
	// mortal lets some items expire within seconds.
	mortal bool
	// tokens has the CAS value that was last seen of each key.
	tokens map[string]string
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) text(most int) string {
	return letters[g.IntN(len(letters)/2):][:1+g.IntN(most)]
}

func (g *generator) exptime() int {
	if g.mortal && g.oneIn(10) {
		return 1 + g.IntN(5)
	}
	return 0
}

func (g *generator) command(key string) command {
	var request string
	var r rule
	switch kindOf(key) {
	case plainKey:
		request, r = g.onValue(key, g.text(g.valueBytes), true)
	case counterKey:
		request, r = g.onCounter(key)
	case listKey:
		request, r = g.onCollection(key, g.onList)
	case setKey:
		request, r = g.onCollection(key, g.onSet)
	case mapKey:
		request, r = g.onCollection(key, g.onMap)
	case treeKey:
		request, r = g.onCollection(key, g.onTree)
	}
	return command{key, request, r}
}

// ifPresent makes a rule of one that needs an item, and the reply without one.
func ifPresent(miss string, r rule) rule {
	return func(it *item, got string) (string, *item) {
		if it == nil {
			return miss, nil
		}
		return r(it, got)
	}
}

// becomes is the rule of a command that always succeeds.
func becomes(reply string, next *item) rule {
	return func(*item, string) (string, *item) { return reply, next }
}

// lines formats text in which a bar stands for a line end.
func lines(format string, args ...any) string {
	return fmt.Sprintf(strings.ReplaceAll(format, "|", "\r\n"), args...)
}
