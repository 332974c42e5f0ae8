package replication

import (
	"testing"
	"time"
)

func TestWhoWins(t *testing.T) {
	const term, long = 5, time.Minute
	posted := func(member uint64, held holding) seat { return seat{member: member, Claim: &claim{term, held}} }
	at := func(position uint64) holding { return holding{Copy: 1, Term: term, Position: position} }
	vouching := state{Term: term, InSync: map[uint64]uint64{1: 1, 2: 1}}
	for name, tc := range map[string]struct {
		state       state
		self, other seat
		// after is how long self must wait, and long means for ever.
		after time.Duration
	}{
		"ahead":                    {vouching, posted(2, at(9)), posted(1, at(8)), 0},
		"behind":                   {vouching, posted(1, at(8)), posted(2, at(9)), 2 * claimPatience},
		"a tie goes to the elder":  {vouching, posted(1, at(8)), posted(2, at(8)), 0},
		"a later term":             {vouching, posted(2, at(0)), posted(1, holding{1, term - 1, endOfTerm}), 0},
		"a silent replica":         {vouching, posted(1, at(8)), seat{member: 2}, claimPatience},
		"an outdated claim":        {vouching, posted(1, at(8)), seat{member: 2, Claim: &claim{Vacancy: term - 1}}, claimPatience},
		"a silent stranger":        {vouching, posted(1, at(8)), seat{member: 3, Addr: "c"}, 0},
		"empty, against a copy":    {vouching, posted(1, holding{}), posted(2, at(0)), long},
		"empty, against a silence": {vouching, posted(3, holding{}), seat{member: 2}, long},
		"all empty":                {vouching, posted(1, holding{}), posted(2, holding{}), 0},
		"empty, with one parked":   {state{Term: term, Parked: "a"}, posted(1, holding{}), posted(2, holding{}), parkedPatience},
		"the parked one is back":   {state{Term: term, Parked: "a"}, posted(1, holding{}), seat{member: 2, Addr: "a"}, long},
	} {
		winsAfter := func(waited time.Duration) bool { return wins(&tc.state, tc.self, []seat{tc.self, tc.other}, waited) }
		if tc.after > 0 && winsAfter(tc.after-1) || winsAfter(tc.after) != (tc.after != long) {
			t.Errorf("%s: the wait is not %v", name, tc.after)
		}
	}
}

func TestWhoMayGoOnFromALineage(t *testing.T) {
	base := holding{Copy: 1, Term: 5, Position: 100}
	for _, tc := range []struct {
		from lineage
		heir holding
		want bool
	}{
		{lineage{base, true, false}, holding{7, 5, 100}, true},
		{lineage{base, false, true}, holding{7, 5, 100}, false},
		{lineage{base, true, true}, holding{7, 5, 99}, false},
		{lineage{base, true, false}, holding{7, 5, 101}, false},
		{lineage{base, true, true}, holding{7, 5, endOfTerm}, true},
		{lineage{base, true, true}, holding{7, 4, 100}, false},
	} {
		if tc.from.continues(tc.heir) != tc.want {
			t.Errorf("%+v, then %+v: want %v", tc.from, tc.heir, tc.want)
		}
	}
}
