package admin

import (
	"maps"
	"slices"
	"strings"

	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
)

// prose is a reply for an operator. It has no END: as with Arcus, its lines end
// in a bare LF and only the whole in a CRLF.
func prose(lines ...string) string { return strings.Join(lines, "\n") + "\n" + crlf }

func replyProse(c *text.Codec, lines ...string) protocol.Step {
	c.LongReply()
	return sendText(c.Session(), []byte(prose(lines...)))
}

// sendText streams a reply that may be longer than the session holds at once.
func sendText(s *protocol.Session, unsent []byte) protocol.Step {
	s.Stream = protocol.StreamFunc(func() protocol.Step {
		unsent = s.Out.Piece(unsent)
		if len(unsent) == 0 {
			s.EndStream()
		}
		return protocol.Next
	})
	return protocol.Next
}

func (a *Admin) help(c *text.Codec, args [][]byte) protocol.Step {
	topics, word := map[string][]text.Verb{}, firstWord(args)
	for _, topic := range a.verbs.Topics {
		topics[topic.Name] = topic.Verbs
	}
	verbs := topics[word]
	if v := a.verbs.Find([]byte(word)); v != nil && verbs == nil {
		verbs = []text.Verb{*v}
	}
	var lines []string
	for _, v := range verbs {
		for form := range strings.SplitSeq(v.Usage, "\n") {
			lines = append(lines, strings.TrimSpace(v.Name+" "+form))
		}
	}
	switch {
	case word == "stats":
		lines = append(lines, "groups: "+strings.Join(report.Groups(), " "))
	case word == "config":
		names := "names:"
		for _, s := range a.settings() {
			names += " " + s.name
		}
		lines = append(lines, names)
	case verbs == nil:
		lines = []string{"usage: help " + strings.Join(slices.Sorted(maps.Keys(topics)), "|") + "|<command>"}
	}
	return replyProse(c, lines...)
}
