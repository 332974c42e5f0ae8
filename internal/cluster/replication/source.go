package replication

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// silentTicks is for how many calls of tick a replica may say nothing. Counting
// them, not time, keeps a master that was suspended from blaming its replicas.
const silentTicks = 30

var (
	errNotMaster = errors.New("this server is not the master of that term")
	errStranger  = errors.New("not a member of the group")
	errSilent    = errors.New("it has been silent for too long")
	errReplaced  = errors.New("it has begun again")
	errLeft      = errors.New("it has left the group")
	errTermEnded = errors.New("this node is no longer the master")
)

// replica is what a master knows of one of its replicas.
type replica struct {
	member, copy uint64
	addr         string
	// reader is nil for an heir that cannot resume, and sender until an heir has come.
	reader *reader
	sender *sender
	silent int

	inSync, heard atomic.Bool
	acked         atomic.Uint64
	// asked is the echo that the master wants, and confirmed the latest that came back.
	asked, confirmed atomic.Uint64
}

// lineage is what a new master held of the term before its own.
type lineage struct {
	holding
	// whole says that it lacks nothing that its predecessor had there. Otherwise a
	// replica might hold a key that this master will never be asked to delete.
	whole bool
	// handedOver says that no client's write came after that position.
	handedOver bool
}

// continues reports whether one who holds h has nothing that the new master lacks, and misses no write.
func (l lineage) continues(h holding) bool {
	return l.whole && h.Term == l.Term && (h.Position == l.Position || l.handedOver && h.Position > l.Position)
}

// source is a master's side of replication for one term.
type source struct {
	config  *config.Config
	cache   *cache.Cache
	log     zerolog.Logger
	term    uint64
	lineage lineage
	lease   *cache.Lease
	// notify says that a replica has come, gone or confirmed. It must not wait.
	notify func()
	copies *atomic.Uint64

	mu sync.Mutex
	// members has the address of each that may attach. It is nil once closed.
	members  map[uint64]string
	replicas [maxReplicas]*replica
	// feed is nil unless a replica has a reader.
	feed *feed
}

// expect keeps the place of a replica that was in sync with the last master. It
// must be called before the first write, which the heir may then go on from.
func (s *source) expect(member, copy uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := slices.Index(s.replicas[:], nil)
	if slot < 0 || s.members[member] == "" {
		return
	}
	r := s.seat(slot, member, copy)
	r.inSync.Store(true)
	if s.lineage.whole {
		_ = s.openReader(r) // If this fails, the replica makes a full copy.
	}
}

func (s *source) seat(slot int, member, copy uint64) *replica {
	r := &replica{member: member, copy: copy, addr: s.members[member]}
	r.asked.Store(1)
	s.replicas[slot] = r
	return r
}

func (s *source) openReader(r *replica) (err error) {
	if s.feed == nil {
		if s.feed, err = newFeed(s.config.Cluster.BacklogBytes); err != nil {
			return err
		}
		defer s.cache.SetFeed(s.feed)
	}
	r.reader = s.feed.newReader()
	r.acked.Store(r.reader.position.Load())
	return nil
}

// attach runs on the session's worker.
func (s *source) attach(session *protocol.Session, req request) (*sender, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case req.term != s.term || s.members == nil:
		return nil, errNotMaster
	case s.members[req.member] == "":
		return nil, errStranger
	}
	s.dropUnfit()
	slot := s.slotOf(req.member)
	resumed := slot >= 0 && s.resumes(s.replicas[slot], req.held)
	if !resumed {
		if slot >= 0 {
			s.drop(slot, errReplaced)
		}
		slot = slices.Index(s.replicas[:], nil)
		if slot < 0 {
			return nil, fmt.Errorf("the master has %d replicas already", maxReplicas)
		}
		if err := s.openReader(s.seat(slot, req.member, req.nextCopy)); err != nil {
			s.drop(slot, err)
			return nil, err
		}
		s.copies.Add(1)
	}
	r := s.replicas[slot]
	r.sender = newSender(session, s, r, resumed)
	s.feed.senders[slot].Store(r.sender)
	s.log.Info().Str("replica", r.addr).Bool("full_copy", !resumed).Msg("a replica has attached")
	return r.sender, nil
}

func (s *source) resumes(heir *replica, held holding) bool {
	return heir.sender == nil && heir.reader != nil && held.Copy == heir.copy && s.lineage.continues(held)
}

func (s *source) slotOf(member uint64) int {
	return slices.IndexFunc(s.replicas[:], func(r *replica) bool { return r != nil && r.member == member })
}

// release drops a replica, unless that has happened.
func (s *source) release(r *replica, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slot := slices.Index(s.replicas[:], r); slot >= 0 {
		s.drop(slot, cause)
	}
}

// drop needs mu, as do the other methods that take a slot.
func (s *source) drop(slot int, cause error) {
	r := s.replicas[slot]
	s.replicas[slot] = nil
	defer s.notify()
	if r.reader != nil {
		r.reader.close()
	}
	if r.sender != nil {
		s.feed.senders[slot].Store(nil)
		r.sender.wake()
		// A peer that does not read keeps its connection, but must not keep items pinned.
		r.sender.session.Cache.Post(r.sender.exporter.Close)
		s.log.Info().Str("replica", r.addr).Str("reason", cause.Error()).Msg("a replica has detached")
	}
	if s.feed != nil && !slices.ContainsFunc(s.replicas[:], func(r *replica) bool { return r != nil && r.reader != nil }) {
		s.cache.SetFeed(nil)
		s.feed.free()
		s.feed = nil
	}
}

func (s *source) dropUnfit() {
	for slot, r := range s.replicas {
		switch {
		case r == nil:
		case s.members == nil:
			s.drop(slot, errTermEnded)
		case s.members[r.member] == "":
			s.drop(slot, errLeft)
		case r.reader != nil && r.reader.lost():
			s.drop(slot, errBehind)
		case r.silent > silentTicks:
			s.drop(slot, errSilent)
		}
	}
}

// setMembers says who may be a replica. Nil ends the source.
func (s *source) setMembers(members map[uint64]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = members
	s.dropUnfit()
}

func (s *source) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.replicas {
		if r != nil {
			r.silent++
			if r.heard.Swap(false) {
				r.silent = 0
			}
		}
	}
	s.dropUnfit()
}

// standing is a replica as of one moment.
type standing struct {
	member, copy, lagBytes uint64
	addr                   string
	inSync, attached       bool
	// silent is for how many ticks it has said nothing.
	silent int
	// confirmed says that it has every change from before the last call of ask.
	confirmed bool
}

func (s *source) standings() (all []standing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.replicas {
		if r == nil {
			continue
		}
		one := standing{member: r.member, copy: r.copy, addr: r.addr, inSync: r.inSync.Load(), attached: r.sender != nil, silent: r.silent}
		one.confirmed = r.confirmed.Load() == r.asked.Load()
		if r.reader != nil {
			acked := r.acked.Load()
			one.lagBytes = s.feed.head.Load() - acked
		}
		all = append(all, one)
	}
	return all
}

// inSync returns the copy that each replica which has caught up holds.
func (s *source) inSync() map[uint64]uint64 {
	copies := map[uint64]uint64{}
	for _, r := range s.standings() {
		if r.inSync {
			copies[r.member] = r.copy
		}
	}
	return copies
}

// ask has every replica confirm that it has all changes so far. It reports
// whether those changes were complete.
func (s *source) ask() (complete bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.replicas {
		if r != nil {
			r.asked.Add(1)
			if r.sender != nil {
				r.sender.wake()
			}
		}
	}
	return s.feed != nil && !s.feed.omitted.Load()
}
