package layout

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

const (
	// format is the version of the JSON in a service's znode.
	format = 1
	// MaxBytes bounds an encoded layout. It is ZooKeeper's default limit.
	MaxBytes = 1 << 20

	maxMembers  = 1000
	maxNodes    = 3
	maxLease    = time.Hour
	maxRevision = 1 << 62
)

var errNotALayout = errors.New("it is not the layout of a Quiver service")

// znode is a layout as it is stored. A settled one has no exceptions.
type znode struct {
	Format int `json:"format"`
	Version
	Secret   string            `json:"secret"`
	ShardKey bool              `json:"shard_key"`
	Members  map[string]Member `json:"members"`
	// Ring names the members whose ketama ring gives the owners.
	Ring []string `json:"ring"`
	// Exceptions are in order. Each has its first and last position, and its owner's index in Ring, or -1 for nobody.
	Exceptions [][3]int64 `json:"exceptions,omitempty"`
}

// override is what an exception says of an arc.
type override struct {
	set   bool
	owner string
}

// Encode returns the data of the layout's znode.
func (l *Layout) Encode() []byte {
	shares := l.Owners.Shares()
	z := znode{Format: format, Version: l.Version, Secret: l.Secret, ShardKey: l.ShardKey, Members: l.Members}
	z.Ring = slices.DeleteFunc(l.names(), func(name string) bool { return shares[name] == 0 })
	first := int64(0)
	for _, arc := range ring.Combine(l.Owners, ringOf(z.Ring), func(owner, base string) override {
		if owner == base {
			return override{}
		}
		return override{true, owner}
	}) {
		if arc.Value.set {
			z.Exceptions = append(z.Exceptions, [3]int64{first, int64(arc.End), int64(slices.Index(z.Ring, arc.Value.owner))})
		}
		first = int64(arc.End) + 1
	}
	data, _ := json.Marshal(z) // This type cannot fail.
	return data
}

// Parse reads what [Layout.Encode] has written.
func Parse(data []byte) (*Layout, error) {
	var z znode
	err := json.Unmarshal(data, &z)
	if z.Format > format {
		return nil, fmt.Errorf("it has format %d, and this Quiver reads %d", z.Format, format)
	}
	if err != nil || !z.valid() {
		return nil, errNotALayout
	}
	var overrides ring.Table[override]
	next := int64(0)
	for _, exception := range z.Exceptions {
		first, last, index := exception[0], exception[1], exception[2]
		if first < next || last < first || last > math.MaxUint32 || index < -1 || index >= int64(len(z.Ring)) {
			return nil, errNotALayout
		}
		if first > next {
			overrides = overrides.Append(uint32(first-1), override{})
		}
		o := override{set: true}
		if index >= 0 {
			o.owner = z.Ring[index]
		}
		overrides, next = overrides.Append(uint32(last), o), last+1
	}
	if next <= math.MaxUint32 {
		overrides = overrides.Append(math.MaxUint32, override{})
	}
	owners := ring.Combine(ringOf(z.Ring), overrides, func(base string, o override) string {
		if o.set {
			return o.owner
		}
		return base
	})
	return &Layout{Version: z.Version, Secret: z.Secret, ShardKey: z.ShardKey, Members: z.Members, Owners: owners}, nil
}

func (z *znode) valid() bool {
	for name, member := range z.Members {
		if name == "" || !member.valid(z.Revision) {
			return false
		}
	}
	unknown := func(name string) bool { return len(z.Members[name].Nodes) == 0 }
	return z.Format == format && z.History != 0 && z.Revision != 0 && z.Revision < maxRevision && z.Secret != "" &&
		z.Members != nil && len(z.Members) <= maxMembers && len(z.Ring) <= len(z.Members) && !slices.ContainsFunc(z.Ring, unknown)
}

func (m Member) valid(revision uint64) bool {
	if a := m.Attempt; a != nil && (a.Number == 0 || a.Number > revision || len(a.Target) == 0 || len(a.Target) > maxMembers) {
		return false
	}
	return len(m.Nodes) > 0 && len(m.Nodes) <= maxNodes && m.Lease >= 0 && m.Lease <= maxLease && m.Down <= revision &&
		!slices.ContainsFunc(m.Nodes, func(n Node) bool {
			_, _, err := net.SplitHostPort(n.Addr)
			return err != nil || strings.Contains(n.Addr, "/") // A slash would name a unix socket.
		})
}
