package replication

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
)

const (
	// stateFormat is the version of the JSON in a group's znode.
	stateFormat = 2
	// maxCAS leaves room to pick CAS values below 2^63, which the Java client reads as signed.
	maxCAS = 1 << 62
	// maxInheritedCAS is the highest ceiling of format 1 that is worth keeping. Small
	// items take more memory from 2^48 on, which that format reached in 256 terms.
	maxInheritedCAS = 1 << 47
)

var (
	errNotAState  = errors.New("it is not the state of a Quiver group")
	errOldMembers = errors.New("members of an older Quiver are still registered, and must stop first")
)

// stateZnode is the data of a group's znode.
type stateZnode struct {
	Format int `json:"format"`
	insync.State
	// Parked belongs to format 1: the address of a master that stopped in good order, with a snapshot.
	Parked string `json:"parked,omitempty"`
}

func encodeState(state *insync.State) []byte {
	data, _ := json.Marshal(stateZnode{Format: stateFormat, State: *state}) // This type cannot fail.
	return data
}

// parseState returns nil for a znode that holds no state yet.
func parseState(data []byte, stat *zk.Stat) (*insync.State, error) {
	var z stateZnode
	err := json.Unmarshal(data, &z)
	switch {
	case z.Format > stateFormat:
		return nil, fmt.Errorf("it has format %d, and this Quiver reads %d", z.Format, stateFormat)
	case len(data) > 0 && (err != nil || z.Format < 1):
		return nil, errNotAState
	case z.Format < stateFormat && stat.NumChildren > 0: // Each of them had an ephemeral child.
		return nil, errOldMembers
	case len(data) == 0:
		return nil, nil
	case z.Format == 1:
		z.Version, z.InSync = insync.Version{History: uint64(stat.Czxid) | 1<<63, Revision: 1}, nil
		if z.Parked != "" {
			z.InSync = []insync.Member{{ID: unlabelledID(z.Parked), Addr: z.Parked}}
		}
		if z.CAS > maxInheritedCAS {
			z.CAS = 0
		}
	}
	if !validState(&z.State) {
		return nil, errNotAState
	}
	return &z.State, nil
}

func validState(s *insync.State) bool {
	seen := map[insync.ID]bool{}
	for _, member := range s.InSync {
		if !validMember(member) || seen[member.ID] {
			return false
		}
		seen[member.ID] = true
	}
	return s.History != 0 && len(s.InSync) <= 1+insync.MaxReplicas && s.CAS <= maxCAS
}

// validMember admits only an address that is safe to dial and to put in a reply.
func validMember(m insync.Member) bool {
	addr, err := netip.ParseAddrPort(m.Addr)
	return m.ID != 0 && err == nil && addr.Addr().Is4()
}
