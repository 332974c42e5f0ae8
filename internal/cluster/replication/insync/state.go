package insync

import "slices"

// MaxReplicas is the most that clients accept in a group.
const MaxReplicas = 2

// ID names one run of a server. It is random, and never 0.
type ID uint64

// Member is one run of a server, and where to reach it.
type Member struct {
	ID       ID     `json:"id,string"`
	Addr     string `json:"address"`
	Hostname string `json:"hostname,omitempty"`
}

// Version names one [State]. The zero value stands for a store that has none.
type Version struct {
	// History changes whenever the group starts empty. Copies of different histories have nothing in common.
	History uint64 `json:"history,string"`
	// Revision grows with every write.
	Revision uint64 `json:"revision"`
}

// State is what the store holds for a group. It is never changed, only replaced.
type State struct {
	Version
	// Term counts the masters that the group has had.
	Term uint64 `json:"term"`
	// InSync lists the members that have every acknowledged write, the master first.
	// It is empty if the last master has stopped and kept nothing.
	InSync []Member `json:"members"`
	// CAS is the highest CAS value that had been picked when this was written, or for a new term a bound on them.
	CAS uint64 `json:"cas"`
}

// Master returns the zero Member if there is none.
func (s *State) Master() Member {
	if len(s.InSync) == 0 {
		return Member{}
	}
	return s.InSync[0]
}

// Has reports whether a member is in the in-sync set.
func (s *State) Has(id ID) bool {
	return slices.ContainsFunc(s.InSync, func(m Member) bool { return m.ID == id })
}

// HasAddr reports whether a member of the in-sync set is at that address.
func (s *State) HasAddr(addr string) bool {
	return slices.ContainsFunc(s.InSync, func(m Member) bool { return m.Addr == addr })
}

// Position is a place in the log. Offsets go on from one term to the next.
type Position struct {
	// Term is 0 for a cache that is at no known place.
	Term   uint64 `json:"term"`
	Offset uint64 `json:"offset"`
}

func (p Position) after(q Position) bool {
	return p.Term > q.Term || p.Term == q.Term && p.Offset > q.Offset
}
