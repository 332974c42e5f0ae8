// Package ring places keys on cluster members with the ketama ring that Arcus
// uses, so that Quiver's server and client and the stock Java client agree.
//
// A member is named "ip:port" in a plain cluster, and by its group in a
// replicated one. A Ring never changes, so goroutines may share it.
package ring

import (
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"slices"
	"strconv"
)

// digestsPerMember gives each member 160 points, four to a digest.
const digestsPerMember = 40

// A Ring maps keys to members.
type Ring struct {
	members  []string // Sorted and distinct.
	points   []point  // Sorted by position, then member, so the first name wins a tie.
	shardKey bool
}

type point struct {
	position uint32
	member   int32 // Index into members.
}

// New builds the ring of members, whose order and repeats do not matter. With
// shardKey, a key that holds "{tag}" is placed by the tag alone.
func New(members []string, shardKey bool) *Ring {
	r := &Ring{members: slices.Compact(slices.Sorted(slices.Values(members))), shardKey: shardKey}
	for m, name := range r.members {
		for i := range digestsPerMember {
			digest := md5.Sum([]byte(name + "-" + strconv.Itoa(i)))
			for word := range slices.Chunk(digest[:], 4) {
				r.points = append(r.points, point{binary.LittleEndian.Uint32(word), int32(m)})
			}
		}
	}
	slices.SortFunc(r.points, func(a, b point) int {
		return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.member, b.member))
	})
	return r
}

// Owner returns the member that holds key, or "" if the ring is empty.
func (r *Ring) Owner(key string) string {
	switch {
	case len(r.points) == 0:
		return ""
	case len(r.members) == 1:
		return r.members[0]
	}
	i, _ := slices.BinarySearchFunc(r.points, r.hash(key), func(p point, hash uint32) int {
		return cmp.Compare(p.position, hash)
	})
	return r.members[r.points[i%len(r.points)].member]
}

func (r *Ring) hash(key string) uint32 {
	return Position([]byte(key), r.shardKey)
}

// Without returns a copy of the ring that lacks the points for which drop is
// true. It describes a cluster partway through a migration.
func (r *Ring) Without(drop func(member string, position uint32) bool) *Ring {
	rest := *r
	rest.points = slices.DeleteFunc(slices.Clone(r.points), func(p point) bool {
		return drop(r.members[p.member], p.position)
	})
	return &rest
}

// A Span is the part of the ring after Start, up to and including End, and may
// wrap. Equal ends mean the whole ring, except that the zero Span is empty.
type Span struct{ Start, End uint32 }

// Len returns the number of positions in the span.
func (s Span) Len() uint64 {
	if s == (Span{}) {
		return 0
	}
	return uint64(s.End-s.Start-1) + 1
}

// Contains reports whether position lies in the span.
func (s Span) Contains(position uint32) bool {
	return uint64(position-s.Start-1) < s.Len()
}
