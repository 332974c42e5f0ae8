package text

import "github.com/quiver-cache/quiver/internal/protocol"

// verb is one command.
type verb struct {
	name, usage string

	// The number of words after the name, noreply included. A negative maxArgs
	// means no limit; otherwise the dialect says what happens beyond it.
	minArgs, maxArgs int

	// noreply lets that word, if it comes last, silence every reply.
	noreply bool
	// admin needs the full role, for a command that no engine call would refuse.
	admin bool
	// longLine allows protocol.LongLineBytes in either dialect.
	longLine bool
	// strict refuses words beyond maxArgs in either dialect.
	strict bool
	// pipes says that some forms may be part of a pipe. The function must then
	// run none of those while a failed pipe is being dropped.
	pipes bool

	// run gets the words after the name. They last only until it returns.
	run func(c *Codec, args [][]byte) protocol.Step

	// start takes the place of run for a line of any length. Nothing has been
	// consumed: the name ends at offset, and rest is the line after it, or as much
	// as fits protocol.LongLineBytes.
	start func(c *Codec, offset int, rest []byte) protocol.Step
}

// verbsByInitial holds every verb under its first letter, the busiest first.
var verbsByInitial [256][]*verb

// allVerbs is in the order of the tables.
var allVerbs []*verb

// The tables are joined at run time because their functions refer back to them.
func init() {
	for _, table := range [][]verb{classicVerbs(), metaVerbs(), collectionVerbs(), multiGetVerbs(), attributeVerbs(), adminVerbs(), replicationVerbs()} {
		for i := range table {
			v := &table[i]
			allVerbs = append(allVerbs, v)
			verbsByInitial[v.name[0]] = append(verbsByInitial[v.name[0]], v)
		}
	}
}

func findVerb(name []byte) *verb {
	if len(name) > 0 {
		for _, v := range verbsByInitial[name[0]] {
			if v.name == string(name) {
				return v
			}
		}
	}
	return nil
}
