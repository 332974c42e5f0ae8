package zookeeper

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Role is a member's part in its replication group.
type Role string

// The roles, as they appear in a znode's name.
const (
	Master Role = "M"
	Slave  Role = "S"
)

// A Member is a child of a cache list or an alter list. Group and Role are
// empty in the plain layout.
type Member struct {
	Group    string
	Role     Role
	Addr     string // "ip:port"
	Hostname string // For operators only.
}

// Name returns the member's znode name.
func (m Member) Name() string {
	name := m.Addr + "-" + m.Hostname
	if m.Group == "" {
		return name
	}
	return m.Group + "^" + string(m.Role) + "^" + name
}

// RingName returns the name under which the member stands on the ring.
func (m Member) RingName() string {
	if m.Group == "" {
		return m.Addr
	}
	return m.Group
}

// ParseMember reads the name of a child of a cache list or alter list under r.
func (r Root) ParseMember(name string) (Member, error) {
	var m Member
	m.Addr, m.Hostname, _ = strings.Cut(name, "-")
	if r == Replicated {
		parts := strings.Split(m.Addr, "^")
		if len(parts) != 3 || parts[0] == "" || Role(parts[1]) != Master && Role(parts[1]) != Slave {
			return Member{}, fmt.Errorf("member %q does not begin with GROUP^M^ or GROUP^S^", name)
		}
		m.Group, m.Role, m.Addr = parts[0], Role(parts[1]), parts[2]
	}
	host, port, err := net.SplitHostPort(m.Addr)
	number, _ := strconv.ParseUint(port, 10, 64)
	if err != nil || host == "" || strings.Contains(host, "^") || number == 0 || number > 65535 {
		return Member{}, fmt.Errorf("member %q has no address of the form IP:PORT", name)
	}
	return m, nil
}

// A Client is a child of a client list. Only operators read it.
type Client struct {
	Hostname string
	IP       string
	PoolSize int
	Language string
	Version  string
	Started  time.Time
	Session  int64
}

// Name returns the client's znode name.
func (c Client) Name() string {
	name := fmt.Sprintf("%s_%s_%d_%s_%s_%s_%d",
		c.Hostname, c.IP, c.PoolSize, c.Language, c.Version, c.Started.Format("20060102150405"), c.Session)
	return strings.Map(func(r rune) rune {
		if r == '/' || !fitsZnode(r) {
			return '-'
		}
		return r
	}, name)
}

const (
	alterListName = "alter_list"
	internalName  = "INTERNAL"
)

// A Migration is the state that the children of [Root.CloudStat] announce.
type Migration struct {
	Type  string // Join or Leave.
	State string // Begin, Prepared or Done.
}

// The types and states of a migration.
const (
	Join  = "JOIN"
	Leave = "LEAVE"

	Begin    = "BEGIN"
	Prepared = "PREPARED"
	Done     = "DONE"
)

// Children returns the names of the znodes that announce m.
func (m Migration) Children() []string {
	return []string{internalName, alterListName, "STATE^" + m.Type + "^" + m.State}
}

// ParseCloudStat returns the migration that children announce. It reports false
// unless all three of [Migration.Children] are there.
func ParseCloudStat(children []string) (Migration, bool) {
	if !slices.Contains(children, internalName) || !slices.Contains(children, alterListName) {
		return Migration{}, false
	}
	// The latest state wins while an older one is still being removed.
	for _, state := range []string{Done, Prepared, Begin} {
		for _, kind := range []string{Join, Leave} {
			if slices.Contains(children, "STATE^"+kind+"^"+state) {
				return Migration{kind, state}, true
			}
		}
	}
	return Migration{}, false
}
