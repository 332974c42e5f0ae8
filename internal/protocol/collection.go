package protocol

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

// AllocateElement reserves the session's Body.Draft for an element of the collection at key.
func (s *Session) AllocateElement(key []byte, size int) engine.Status {
	if status := s.AdmitWrite(); status != engine.OK {
		return status
	}
	s.Body.Size = size
	status := s.Engine.AllocateElement(key, size, &s.Body.Draft)
	if status == engine.NoMemory && s.postpone(&engine.Request{Key: key}, size, true) {
		return engine.OK
	}
	return status
}

// Collection is the engine's Collection, admitted and counted.
func (s *Session) Collection(req *engine.CollectionRequest, result *engine.CollectionResult) engine.Status {
	if changes(req) {
		if status := s.AdmitWrite(); status != engine.OK {
			if req.Value != nil {
				s.Engine.Discard(req.Value)
			}
			*result = engine.CollectionResult{}
			return status
		}
	}
	if req.Type == engine.BTree && s.Server.Config.ForcedOverflow.Covers(req.Key) {
		req.Attrs.Overflow = s.Server.Config.ForcedOverflow.Action
	}
	status := s.operate(req, result)
	if command := stats.CommandOf(req.Type, req.Op); command != nil {
		command.Count(&s.Counters, status)
	}
	return status
}

func (s *Session) operate(req *engine.CollectionRequest, result *engine.CollectionResult) (status engine.Status) {
	if s.observed(events.PrefixUse | events.LongQueries) {
		status = s.observeCollection(req, result)
	} else {
		status = s.Engine.Collection(req, result)
	}
	s.Steps -= result.Visited / visitsPerStep
	return status
}

func changes(req *engine.CollectionRequest) bool {
	switch req.Op {
	case engine.OpExist, engine.OpCount, engine.OpPosition, engine.OpReadPositions, engine.OpReadAround, engine.OpExport:
		return false
	case engine.OpRead:
		return req.Remove
	default:
		return true
	}
}

// ReadTree reads one of the b+trees of a bop mget or smget, which count as one command.
func (s *Session) ReadTree(req *engine.CollectionRequest, result *engine.CollectionResult) engine.Status {
	s.Steps--
	return s.operate(req, result)
}

// CountTreesRead counts a whole bop mget or, if merged, a bop smget.
func (s *Session) CountTreesRead(merged, ok bool) {
	command, status := stats.BopMget, engine.BadValue
	if merged {
		command = stats.BopSmget
	}
	if ok {
		status = engine.OK
	}
	command.Count(&s.Counters, status)
}

// Attributes is the engine's Attributes, counted.
func (s *Session) Attributes(key []byte, attrs *engine.Attributes) engine.Status {
	return s.countAttributes(stats.GetAttr, key, s.Engine.Attributes(key, attrs))
}

// SetAttributes is the engine's SetAttributes, admitted and counted.
func (s *Session) SetAttributes(key []byte, attrs *engine.Attributes, which engine.AttributeSet) engine.Status {
	if status := s.AdmitWrite(); status != engine.OK {
		return status
	}
	if which&engine.AttrOverflow != 0 && s.Server.Config.ForcedOverflow.Covers(key) {
		s.forceOverflow(key, attrs)
	}
	return s.countAttributes(stats.SetAttr, key, s.Engine.SetAttributes(key, attrs, which))
}

// forceOverflow replaces an overflow action with the operator's if key holds a
// b+tree. An action that no b+tree can have is left, so that it is still refused.
func (s *Session) forceOverflow(key []byte, attrs *engine.Attributes) {
	asked := *attrs // The caller's copy is borrowed, since a local would escape and allocate.
	isTree := s.Engine.Attributes(key, attrs) == engine.OK && attrs.Type == engine.BTree
	*attrs = asked
	if _, valid := asked.Overflow.For(engine.BTree); valid && isTree {
		attrs.Overflow = s.Server.Config.ForcedOverflow.Action
	}
}

func (s *Session) countAttributes(command *stats.Command, key []byte, status engine.Status) engine.Status {
	command.Count(&s.Counters, status)
	s.tally(key, command.CallColumn, stats.NoColumn)
	return status
}
