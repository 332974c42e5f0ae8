package text

import "github.com/quiver-cache/quiver/internal/protocol"

// Verb is one command.
type Verb struct {
	Name, Usage string

	// The number of words after the name, noreply included. A negative MaxArgs
	// means no limit; otherwise the dialect says what happens beyond it.
	MinArgs, MaxArgs int

	// Noreply lets that word, if it comes last, silence every reply.
	Noreply bool
	// Admin needs the full role, for a command that no engine call would refuse.
	Admin bool
	// LongLine allows protocol.LongLineBytes in either dialect.
	LongLine bool
	// Strict refuses words beyond MaxArgs in either dialect.
	Strict bool
	// pipes says that some forms may be part of a pipe. The function must then
	// run none of those while a failed pipe is being dropped.
	pipes bool
	// stores says that a value follows the line.
	stores bool

	// Run gets the words after the name. They last only until it returns.
	Run func(c *Codec, args [][]byte) protocol.Step

	// start takes the place of Run for a line of any length. Nothing has been
	// consumed: the name ends at offset, and rest is the line after it, or as much
	// as fits protocol.LongLineBytes.
	start func(c *Codec, offset int, rest []byte) protocol.Step
}

// Topic is a table of verbs under the name that "help" gives it.
type Topic struct {
	Name  string
	Verbs []Verb
}

// Verbs is every command that a server has. It does not change once it is made.
type Verbs struct {
	Topics []Topic
	// byInitial holds every verb under its first letter, the busiest first.
	byInitial [256][]*Verb
}

// NewVerbs returns the data commands, which this package has, with more.
func NewVerbs(more ...Topic) *Verbs {
	t := &Verbs{Topics: []Topic{{"kv", append(classicVerbs(), multiGetVerbs()...)}, {"meta", metaVerbs()}}}
	for _, v := range collectionVerbs() {
		name := map[string]string{"lop": "list", "sop": "set", "mop": "map", "bop": "btree"}[v.Name]
		t.Topics = append(t.Topics, Topic{name, []Verb{v}})
	}
	t.Topics = append(append(t.Topics, Topic{"attr", attributeVerbs()}), more...)
	for _, topic := range t.Topics {
		for i := range topic.Verbs {
			v := &topic.Verbs[i]
			t.byInitial[v.Name[0]] = append(t.byInitial[v.Name[0]], v)
		}
	}
	return t
}

// Find returns the verb of that name, or nil.
func (t *Verbs) Find(name []byte) *Verb {
	if len(name) > 0 {
		for _, v := range t.byInitial[name[0]] {
			if v.Name == string(name) {
				return v
			}
		}
	}
	return nil
}
