package replication

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// stateFormat is the version of the JSON in a group's znodes.
const stateFormat = 1

// state is the data of a group's znode. It is changed only by a write that names
// the version that was read. Members go by the ids of their sessions.
type state struct {
	Format int `json:"format"`
	// Term counts the masters that the group has had.
	Term   uint64 `json:"term"`
	Master uint64 `json:"master"`
	// InSync has the copy that each replica holds, of those that have caught up.
	InSync map[uint64]uint64 `json:"in_sync,omitempty"`
	// CAS is above every CAS value that a master has picked.
	CAS   uint64 `json:"cas"`
	Offer *offer `json:"offer,omitempty"`
	// Parked is the address of a master that stopped in good order with no one to follow it.
	Parked string `json:"parked,omitempty"`
}

// offer says that the master takes no writes, and that a replica has them all.
type offer struct {
	To uint64 `json:"to"`
	// Copy names the master's own cache in its next part, as a replica's.
	Copy uint64 `json:"copy"`
}

// seat is the data of one of the three ephemeral children of a group's znode.
type seat struct {
	Addr     string `json:"address"`
	Hostname string `json:"hostname"`
	Claim    *claim `json:"claim,omitempty"`

	member uint64
	path   string
}

// claim is what a member brings to the election that follows the term Vacancy.
type claim struct {
	Vacancy uint64 `json:"vacancy"`
	holding
}

func parseState(data []byte) (s state, err error) {
	if len(data) == 0 {
		return state{Format: stateFormat}, nil
	}
	switch err := json.Unmarshal(data, &s); {
	case s.Format > stateFormat:
		return state{}, fmt.Errorf("it has format %d, and this Quiver reads %d", s.Format, stateFormat)
	case err != nil || s.Format != stateFormat || s.CAS > maxCASCeiling:
		return state{}, errors.New("it is not the state of a Quiver group")
	}
	return s, nil
}

// parseSeat admits only an address that is safe to put in a reply.
func parseSeat(data []byte) (s seat, ok bool) {
	if json.Unmarshal(data, &s) != nil {
		return seat{}, false
	}
	addr, err := netip.ParseAddrPort(s.Addr)
	return s, err == nil && addr.Addr().Is4()
}

// board is a group's znodes, as they were last read.
type board struct {
	session        *cluster.Session
	path, listPath string
	group          string

	state   state
	version int32
	seats   []seat
	// vacant is the path of a seat that nobody has, if there is one.
	vacant string
	// listed has the group's entries in the cache list by name, and ring every group there.
	listed map[string]zookeeper.Member
	ring   []string

	// stale asks for a reading although no watch has fired.
	stale bool
}

// settle turns the failures that reading again may mend into errAgain.
func (b *board) settle(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, zk.ErrNoAuth), errors.Is(err, zk.ErrInvalidACL), errors.Is(err, zk.ErrInvalidPath):
		return fmt.Errorf("%s: %w", what, err)
	}
	b.stale = true
	return errAgain
}

// read takes the state before the seats. A master had its seat before it was
// named, so one that is then missing has really gone.
func (b *board) read() error {
	if b.stale || !b.session.WatchesData(b.path) || !b.session.WatchesChildren(b.path) {
		b.stale = false
		if err := b.readState(); err != nil {
			return err
		}
		if err := b.readSeats(); err != nil {
			return err
		}
	}
	if !b.session.WatchesChildren(b.listPath) {
		return b.readList()
	}
	return nil
}

func (b *board) readState() error {
	data, stat, err := b.session.WatchData(b.path)
	if errors.Is(err, zk.ErrNoNode) {
		return cluster.ErrRemoved
	} else if err != nil {
		return b.settle("reading "+b.path, err)
	}
	if b.state, err = parseState(data); err != nil {
		return fmt.Errorf("%s: %w", b.path, err)
	}
	b.version = stat.Version
	return nil
}

func (b *board) readSeats() error {
	names, _, err := b.session.WatchChildren(b.path)
	if err != nil {
		return b.settle("reading "+b.path, err)
	}
	var seats []seat
	var vacant string
	for i := maxReplicas; i >= 0; i-- {
		name := "seat-" + strconv.Itoa(i)
		if !slices.Contains(names, name) {
			vacant = b.path + "/" + name
			continue
		}
		data, stat, err := b.session.Get(b.path + "/" + name)
		if err != nil {
			return b.settle("reading a seat", err)
		}
		s, ok := parseSeat(data)
		if !ok || stat.EphemeralOwner == 0 {
			return fmt.Errorf("%s/%s is not the seat of a Quiver node", b.path, name)
		}
		s.member, s.path = uint64(stat.EphemeralOwner), b.path+"/"+name
		seats = append(seats, s)
	}
	b.seats, b.vacant = seats, vacant
	return nil
}

func (b *board) readList() error {
	list, err := b.session.WatchList(zookeeper.Replicated, b.listPath)
	if errors.Is(err, zk.ErrNoNode) {
		return fmt.Errorf("%s does not exist; create it, or give --service", b.listPath)
	} else if err != nil {
		return b.settle("reading "+b.listPath, err)
	}
	b.listed, b.ring = map[string]zookeeper.Member{}, nil
	for name, member := range list.Members {
		b.ring = append(b.ring, member.Group)
		if member.Group == b.group {
			b.listed[name] = member
		}
	}
	slices.Sort(b.ring)
	b.session.SetRing(b.group, slices.Compact(b.ring))
	return nil
}

func (b *board) seatOf(member uint64) (seat, bool) {
	if i := slices.IndexFunc(b.seats, func(s seat) bool { return s.member == member }); i >= 0 {
		return b.seats[i], true
	}
	return seat{}, false
}

// entryOf returns the name and the role under which an address is listed, or nothing.
func (b *board) entryOf(addr string) (name string, role zookeeper.Role) {
	for name, member := range b.listed {
		if member.Addr == addr {
			return name, member.Role
		}
	}
	return "", ""
}

func encode(v any) []byte {
	data, _ := json.Marshal(v) // These types cannot fail.
	return data
}

// write replaces the state, unless someone else has since it was read.
func (b *board) write(next state) error {
	stat, err := b.session.Set(b.path, encode(next), b.version)
	if err == nil {
		b.state, b.version = next, stat.Version
	}
	return b.settle("writing "+b.path, err)
}

// writeSeat takes a seat, or changes the one that the member has.
func (b *board) writeSeat(s seat) (err error) {
	b.stale = true
	if s.path == "" {
		_, err = b.session.Create(b.vacant, encode(s), zk.FlagEphemeral, zookeeper.OpenACL)
	} else {
		_, err = b.session.Set(s.path, encode(s), -1)
	}
	return b.settle("taking a seat in "+b.path, err)
}

// relist removes one entry of the cache list and adds another in one step, so
// that the group never vanishes. Either name may be empty.
func (b *board) relist(from, to string, data []byte) error {
	var steps []any
	if from != "" {
		steps = append(steps, &zk.DeleteRequest{Path: b.listPath + "/" + from, Version: -1})
	}
	if to != "" {
		steps = append(steps, &zk.CreateRequest{Path: b.listPath + "/" + to, Data: data, Acl: zookeeper.OpenACL, Flags: zk.FlagEphemeral})
	}
	if _, err := b.session.Multi(steps...); err != nil {
		return b.settle("writing to "+b.listPath, err)
	}
	return b.read()
}
