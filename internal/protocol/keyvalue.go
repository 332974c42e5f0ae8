package protocol

import (
	"math"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// Outcomes that the server decides before the engine is asked.
const (
	// Denied says that the session's role may not do this.
	Denied engine.Status = 32 + iota
	// Forbidden says that the operator has turned the command off.
	Forbidden
	// Moved says that another member of the replication group takes the writes.
	// Nothing more may be executed for the session.
	Moved
	// NoMaster says that this member may not, and knows of none that does.
	NoMaster
	// Statuses bounds these and the engine's own, for tables.
	Statuses
)

// AdmitWrite returns OK if the session may change the cache. Every operation
// that could change it asks first, whatever the protocol.
func (s *Session) AdmitWrite() engine.Status {
	if s.Role != auth.Full {
		return Denied
	}
	if s.gate != nil {
		return s.gate.admit()
	}
	return engine.OK
}

// Get is the engine's Get, admitted and counted.
func (s *Session) Get(req *engine.Request, item *engine.Item) engine.Status {
	if req.Has(engine.Touch | engine.Vivify | engine.Recache) {
		if status := s.AdmitWrite(); status != engine.OK {
			return status
		}
	} else if s.Role != auth.Full || !s.takesWrites() {
		req.Options &^= engine.Claim // A reader could win the right to refill, but not use it.
	}
	var status engine.Status
	if s.observed(events.Fetches | events.PrefixUse) {
		status = s.observeGet(req, item)
	} else {
		status = s.Engine.Get(req, item)
	}
	s.hideCAS(item)
	hit := status == engine.OK && item.Marks&engine.Created == 0
	if req.Has(engine.Touch) {
		s.Counters.Inc(stats.CmdTouch)
		s.countOutcome(hit, item, stats.TouchHits, stats.TouchMisses, stats.ClassTouchHits)
	} else {
		s.Counters.Inc(stats.CmdGet)
		s.countOutcome(hit, item, stats.GetHits, stats.GetMisses, stats.ClassGetHits)
	}
	return status
}

// Allocate reserves the session's Body.Draft for a store. Silent says that the
// client will not hear of a refusal.
func (s *Session) Allocate(req *engine.Request, size int, onFailure OnFailure, silent bool) engine.Status {
	if status := s.AdmitWrite(); status != engine.OK {
		return status
	}
	s.onFailure = onFailure
	s.Body.Size = size
	status := s.Engine.Allocate(req, size, &s.Body.Draft)
	switch status {
	case engine.OK:
		return status
	case engine.TooLarge:
		s.Counters.Inc(stats.StoreTooLarge)
		if silent {
			s.Counters.Inc(stats.SilentTooLarge)
			s.Server.silentTooLarge.warn(&s.Server.Log,
				"a noreply store above the item size limit (-I) was dropped unseen; store_too_large_noreply counts these")
		}
	case engine.NoMemory:
		if s.postpone(req, size, false) {
			return engine.OK
		}
		s.Counters.Inc(stats.StoreNoMemory)
	}
	s.noteStore(req.Key, req, nil, status)
	s.storeFailed(req, req.Key, status)
	return status
}

// Starve gives up the session's draft, which could not be extended. Store is the
// request that it was for, or nil for an element.
func (s *Session) Starve(store *engine.Request) {
	if store != nil {
		s.Counters.Inc(stats.StoreNoMemory)
		s.noteStore(s.Body.Draft.Key, store, nil, engine.NoMemory)
		s.storeFailed(store, s.Body.Draft.Key, engine.NoMemory)
	}
	s.Engine.Discard(&s.Body.Draft)
}

// Store is the engine's Store of the session's draft, admitted and counted.
func (s *Session) Store(req *engine.Request, item *engine.Item) engine.Status {
	if status := s.AdmitWrite(); status != engine.OK {
		s.Engine.Discard(&s.Body.Draft)
		return status
	}
	s.withholdCAS(req)
	item.Class = 1 // A store that is refused has no class of its own.
	// The engine consumes the draft, and with it the key.
	s.storedKey = append(s.storedKey[:0], s.Body.Draft.Key...)
	var status engine.Status
	if s.observed(events.Mutations | events.PrefixUse) {
		status = s.observeStore(req, item)
	} else {
		status = s.Engine.Store(req, &s.Body.Draft, item)
	}
	if status == engine.OK && (req.Mode == engine.ModeAppend || req.Mode == engine.ModePrepend) {
		s.Steps -= item.Bytes / copiedBytesPerStep
	}
	s.hideCAS(item)
	s.Counters.Inc(stats.CmdSet)
	s.Counters.IncClass(item.Class, stats.ClassSets)
	switch {
	case status == engine.NoMemory:
		s.Counters.Inc(stats.StoreNoMemory)
		s.storeFailed(req, s.storedKey, status)
	case !req.Has(engine.CompareCAS):
	case status == engine.Exists:
		s.Counters.Inc(stats.CASBadValues)
		s.Counters.IncClass(item.Class, stats.ClassCASBadValues)
	case status == engine.OK || status == engine.NotFound:
		s.countOutcome(status == engine.OK, item, stats.CASHits, stats.CASMisses, stats.ClassCASHits)
	}
	return status
}

// Delete is the engine's Delete, admitted and counted.
func (s *Session) Delete(req *engine.Request, item *engine.Item) engine.Status {
	if status := s.AdmitWrite(); status != engine.OK {
		return status
	}
	s.withholdCAS(req)
	var status engine.Status
	if s.observed(events.Deletions | events.PrefixUse) {
		status = s.observeDelete(req, item)
	} else {
		status = s.Engine.Delete(req, item)
	}
	if status == engine.NoMemory { // There is no room for the item that was to mark the old value as gone.
		s.DropOutdated(req, req.Key)
	}
	s.countOutcome(status == engine.OK, item, stats.DeleteHits, stats.DeleteMisses, stats.ClassDeleteHits)
	return status
}

// Count is the engine's Count, admitted and counted.
func (s *Session) Count(req *engine.Request, item *engine.Item) (uint64, engine.Status) {
	if status := s.AdmitWrite(); status != engine.OK {
		return 0, status
	}
	s.withholdCAS(req)
	var number uint64
	var status engine.Status
	if s.observed(events.PrefixUse) {
		number, status = s.observeCount(req, item)
	} else {
		number, status = s.Engine.Count(req, item)
	}
	s.hideCAS(item)
	if status == engine.OK || status == engine.NotFound {
		hit := status == engine.OK && item.Marks&engine.Created == 0
		if req.Has(engine.Decrement) {
			s.countOutcome(hit, item, stats.DecrHits, stats.DecrMisses, stats.ClassDecrHits)
		} else {
			s.countOutcome(hit, item, stats.IncrHits, stats.IncrMisses, stats.ClassIncrHits)
		}
	}
	return number, status
}

func (w *Worker) countOutcome(hit bool, item *engine.Item, hits, misses stats.Counter, byClass stats.ClassCounter) {
	if hit {
		w.Counters.Inc(hits)
		w.Counters.IncClass(item.Class, byClass)
	} else {
		w.Counters.Inc(misses)
	}
}

// withholdCAS makes every comparison fail if CAS values are turned off.
func (w *Worker) withholdCAS(req *engine.Request) {
	if w.Server.Config.NoCAS {
		req.Options &^= engine.SetCAS
		req.CAS = math.MaxUint64
	}
}

func (w *Worker) hideCAS(item *engine.Item) {
	if w.Server.Config.NoCAS {
		item.CAS = 0
	}
}
