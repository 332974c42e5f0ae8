// Package report yields the name and value pairs of every stats group, for any
// protocol. A codec calls [Source.Open] with the words that follow "stats", and then
// [Report.Start], which makes the report its session's stream.
package report

import (
	"errors"
	"fmt"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// The errors of Open that a protocol may have a status for. The text of any
// error is fit to send to the client.
var (
	ErrUnknown   = errors.New("no such stats group")
	ErrMalformed = errors.New("bad command line format")
	ErrDenied    = errors.New("permission denied")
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

	source  *Source
	session *protocol.Session
	cache   *cache.Client
	emit    func(name, value string)
	end     func(error) protocol.Step
	// err says that the report was refused after all, without a pair.
	err error

	pairs []pair
	// more, if set, does a bounded amount of work towards the pairs that follow,
	// and clears itself after the last. It returns Park to wait for a wake.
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
	{name: "extstore", open: plain((*Report).regions)},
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
func (s *Source) Open(session *protocol.Session, words [][]byte) (*Report, error) {
	var name []byte
	if len(words) > 0 {
		name, words = words[0], words[1:]
	}
	for _, g := range groups {
		if g.name != string(name) {
			continue
		}
		if !session.LoggedIn() || g.admin && session.Cache.Role != auth.Full {
			return nil, ErrDenied
		}
		session.Cache.Charge(stepsToOpen)
		r := &Report{Label: "STAT", source: s, session: session, cache: &session.Cache}
		if err := g.open(r, words); err != nil {
			return nil, err
		}
		return r, nil
	}
	return nil, ErrUnknown
}

// Start has the session pass each pair to emit, which adds it to the reply, and then
// call end. That gets an error if the report was refused after all, without a pair.
func (r *Report) Start(emit func(name, value string), end func(error) protocol.Step) protocol.Step {
	r.emit, r.end, r.session.Stream = emit, end, protocol.StreamFunc(r.step)
	if r.more != nil {
		r.cache.EndTurn()
	}
	return protocol.Next
}

func (r *Report) step() protocol.Step {
	if len(r.pairs) == 0 && r.more != nil && r.more() == protocol.Park {
		return protocol.Park
	}
	for ; len(r.pairs) > 0 && !r.session.Out.Full(); r.pairs = r.pairs[1:] {
		r.emit(r.pairs[0].name, r.pairs[0].value)
	}
	if len(r.pairs) > 0 || r.more != nil {
		return protocol.Next
	}
	r.session.EndStream()
	return r.end(r.err)
}

func (r *Report) add(name string, value any) {
	r.cache.Charge(1)
	r.pairs = append(r.pairs, pair{name, fmt.Sprint(value)})
}

func (r *Report) reset() {
	r.cache.ChargeWholeCache()
	r.source.reset()
	r.Ack = "RESET"
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func yesNo(condition bool) string { return choose(condition, "yes", "no") }
