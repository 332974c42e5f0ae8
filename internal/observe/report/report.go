// Package report yields the name and value pairs of every stats group, for any
// protocol. A codec calls [Open] with the words that follow "stats", and then
// [Report.Step] from its Parse until that is done:
//
//	r, err := report.Open(session, bytes.Fields(key))
//	...
//	step, done := r.Step(func(name, value string) { /* add one pair to session.Out */ })
//
// A report holds nothing that must be given back, so it may be dropped at any time.
package report

import (
	"errors"
	"fmt"

	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// The errors of Open that a protocol may have a status for. The text of any
// error is fit to send to the client.
var (
	ErrUnknown = errors.New("no such stats group")
	ErrDenied  = errors.New("permission denied")
)

// stepsToOpen is what gathering a group's figures costs a turn. Each pair costs one more.
const stepsToOpen = 32

// Report is the answer to one request. It belongs to its session's worker.
type Report struct {
	// Ack is the text protocol's reply to a request that is an action, such as
	// "reset". Such a report has no pairs.
	Ack string
	// Label starts each line in the text protocol: STAT, PREFIX or ITEM.
	Label string
	// Err, once Step is done, says that the report was refused after all, without a pair.
	Err error

	*protocol.Session
	pairs []pair
	// more, if set, does a bounded amount of work towards the pairs that follow,
	// and clears itself after the last. It returns Park to wait for Session.Wake.
	more func() protocol.Step
}

type pair struct{ name, value string }

// group is one word that may follow "stats".
type group struct {
	name string
	// admin needs the full role: the group changes state, or shows keys or clients.
	admin bool
	open  func(r *Report, args [][]byte) error
}

var groups = []group{
	{name: "", open: plain((*Report).general)},
	{name: "settings", open: plain((*Report).settings)},
	{name: "items", open: plain((*Report).items)},
	{name: "slabs", open: plain((*Report).slabs)},
	{name: "sizes", open: plain((*Report).sizes)},
	{name: "workers", open: plain((*Report).workers)},
	{name: "prefixes", open: (*Report).prefixes},
	{name: "prefixlist", open: (*Report).prefixList},
	{name: "detail", open: (*Report).detail},
	{name: "scrub", open: plain((*Report).scrub)},
	{name: "zookeeper", open: (*Report).zooKeeper},
	{name: "dump", open: plain((*Report).dump)},
	{name: "conns", admin: true, open: plain((*Report).conns)},
	{name: "hotkeys", admin: true, open: (*Report).hotKeys},
	{name: "cachedump", admin: true, open: (*Report).cacheDump},
	{name: "reset", admin: true, open: plain((*Report).reset)},
}

// Groups returns the words that may follow "stats".
func Groups() (names []string) {
	for _, g := range groups[1:] {
		names = append(names, g.name)
	}
	return names
}

// plain adapts a group that takes no argument and cannot fail.
func plain(fill func(*Report)) func(*Report, [][]byte) error {
	return func(r *Report, _ [][]byte) error {
		fill(r)
		return nil
	}
}

// Open starts the report that words ask for: none for the general one, or a
// group and its arguments. It keeps none of them.
func Open(session *protocol.Session, words [][]byte) (*Report, error) {
	var name []byte
	if len(words) > 0 {
		name, words = words[0], words[1:]
	}
	for _, g := range groups {
		if g.name != string(name) {
			continue
		}
		if session.Role == auth.None || g.admin && session.Role != auth.Full {
			return nil, ErrDenied
		}
		session.Steps -= stepsToOpen
		r := &Report{Label: "STAT", Session: session}
		if err := g.open(r, words); err != nil {
			return nil, err
		}
		return r, nil
	}
	return nil, ErrUnknown
}

// Step passes pairs to emit until the session's reply is full or a bounded
// amount of work is spent. The codec returns step, which is Next or Park, to the
// state machine; once done it first adds its mark for the end.
func (r *Report) Step(emit func(name, value string)) (step protocol.Step, done bool) {
	if len(r.pairs) == 0 && r.more != nil && r.more() == protocol.Park {
		return protocol.Park, false
	}
	for ; len(r.pairs) > 0 && !r.Out.Full(); r.pairs = r.pairs[1:] {
		emit(r.pairs[0].name, r.pairs[0].value)
	}
	return protocol.Next, len(r.pairs) == 0 && r.more == nil
}

func (r *Report) add(name string, value any) {
	r.Steps--
	r.pairs = append(r.pairs, pair{name, fmt.Sprint(value)})
}

func (r *Report) reset() {
	r.Server.ResetStats()
	r.Ack = "RESET"
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func yesNo(condition bool) string { return choose(condition, "yes", "no") }
