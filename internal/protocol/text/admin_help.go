package text

import (
	"maps"
	"slices"
	"strings"

	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// prose is a reply for an operator. It has no END: as with Arcus, its lines end
// in a bare LF and only the whole in a CRLF.
func prose(lines ...string) string { return strings.Join(lines, "\n") + "\n" + crlf }

type proseStream struct{ unsent []byte }

func (c *Codec) replyProse(lines ...string) protocol.Step {
	c.longReply()
	c.stream = &proseStream{[]byte(prose(lines...))}
	return protocol.Next
}

func (*proseStream) abandon(*Codec) {}

func (p *proseStream) step(c *Codec) protocol.Step {
	if p.unsent = c.sendPiece(p.unsent); len(p.unsent) == 0 {
		c.stream = nil
	}
	return protocol.Next
}

func helpTopics() map[string][]verb {
	only := func(name string) []verb { return []verb{*findVerb([]byte(name))} }
	return map[string][]verb{
		"kv": append(classicVerbs(), multiGetVerbs()...), "meta": metaVerbs(), "attr": attributeVerbs(), "admin": adminVerbs(),
		"replication": replicationVerbs(),
		"list":        only("lop"), "set": only("sop"), "map": only("mop"), "btree": only("bop"),
	}
}

func (c *Codec) help(args [][]byte) protocol.Step {
	topics, word := helpTopics(), firstWord(args)
	verbs := topics[word]
	if v := findVerb([]byte(word)); v != nil && verbs == nil {
		verbs = []verb{*v}
	}
	var lines []string
	for _, v := range verbs {
		for form := range strings.SplitSeq(v.usage, "\n") {
			lines = append(lines, strings.TrimSpace(v.name+" "+form))
		}
	}
	switch {
	case word == "stats":
		lines = append(lines, "groups: "+strings.Join(report.Groups(), " "))
	case word == "config":
		names := "names:"
		for _, tunable := range protocol.Tunables {
			if c.Server.Has(&tunable) {
				names += " " + tunable.Name
			}
		}
		lines = append(lines, names)
	case verbs == nil:
		lines = []string{"usage: help " + strings.Join(slices.Sorted(maps.Keys(topics)), "|") + "|<command>"}
	}
	return c.replyProse(lines...)
}
