package protocol

import (
	"bytes"
	"cmp"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

// observed is all that the request path pays for watchers, tallies and samples:
// one branch, taken when somebody wants one of the kinds or a sample is due.
func (w *Worker) observed(kinds events.Kinds) bool {
	w.sampler.countdown--
	due := events.Kinds(w.sampler.countdown >> 31) // All ones below zero.
	return due|w.Server.Feed.Wanted()&kinds != 0
}

// The methods below take the place of an engine call that is observed.

func (s *Session) observeGet(req *engine.Request, item *engine.Item) engine.Status {
	began := s.sample(req.Key)
	status := s.Engine.Get(req, item)
	s.timed(OpGet, began)
	hit := status == engine.OK && item.Marks&engine.Created == 0
	if !req.Has(engine.Touch) {
		hits := stats.NoColumn
		if hit {
			hits = stats.ColumnGetHits
		}
		s.tally(req.Key, stats.ColumnGets, hits)
	}
	if s.Server.Feed.Wants(events.Fetches) {
		e := events.Event{Kind: events.Fetches, Text: req.Key, Status: "not_found"}
		if hit {
			e.Status, e.Class, e.Size = "found", item.Class, item.Value.Len
		}
		s.publish(&e)
	}
	return status
}

func (s *Session) observeStore(req *engine.Request, item *engine.Item) engine.Status {
	began := s.sample(s.storedKey)
	status := s.Engine.Store(req, &s.Body.Draft, item)
	s.timed(OpStore, began)
	s.noteStore(s.storedKey, req, item, status)
	return status
}

var (
	storeVerbs = [...]string{
		engine.ModeSet: "set", engine.ModeAdd: "add", engine.ModeReplace: "replace",
		engine.ModeAppend: "append", engine.ModePrepend: "prepend",
	}
	storeOutcomes = [Statuses]string{
		engine.OK: "stored", engine.Exists: "exists", engine.NotFound: "not_found",
		engine.TooLarge: "too_large", engine.NoMemory: "no_memory",
	}
)

// noteStore reads item only if the status is OK.
func (s *Session) noteStore(key []byte, req *engine.Request, item *engine.Item, status engine.Status) {
	s.tally(key, stats.ColumnSets, stats.NoColumn)
	if !s.Server.Feed.Wants(events.Mutations) {
		return
	}
	e := events.Event{Kind: events.Mutations, Text: key, Verb: storeVerbs[req.Mode], Status: storeOutcomes[status]}
	if req.Has(engine.CompareCAS) && req.Mode == engine.ModeSet {
		e.Verb = "cas"
	}
	if e.Status == "" {
		e.Status = "not_stored"
	}
	if status == engine.OK {
		e.Class, e.TTL, e.Size = item.Class, max(s.SecondsLeft(item.Expiry), 0), item.Value.Len
	}
	s.publish(&e)
}

func (s *Session) observeDelete(req *engine.Request, item *engine.Item) engine.Status {
	began := s.sample(req.Key)
	status := s.Engine.Delete(req, item)
	s.timed(OpDelete, began)
	s.tally(req.Key, stats.ColumnDeletes, stats.NoColumn)
	if status == engine.OK && !req.Has(engine.Invalidate) && s.Server.Feed.Wants(events.Deletions) {
		e := events.Event{Kind: events.Deletions, Text: req.Key, Verb: "delete", Class: item.Class, Size: item.Value.Len}
		if s.metaDeleter == s {
			e.Verb = "md"
		}
		s.publish(&e)
	}
	return status
}

func (s *Session) observeCount(req *engine.Request, item *engine.Item) (uint64, engine.Status) {
	began := s.sample(req.Key)
	number, status := s.Engine.Count(req, item)
	s.timed(OpCount, began)
	if req.Has(engine.Decrement) {
		s.tally(req.Key, stats.ColumnDecrements, stats.NoColumn)
	} else {
		s.tally(req.Key, stats.ColumnIncrements, stats.NoColumn)
	}
	return number, status
}

func (s *Session) observeCollection(req *engine.CollectionRequest, result *engine.CollectionResult) engine.Status {
	began := s.sample(req.Key)
	status := s.Engine.Collection(req, result)
	s.timed(OpCollection, began)
	command, server := stats.CommandOf(req.Type, req.Op), s.Server
	if command == nil {
		return status
	}
	s.tally(req.Key, command.CallColumn, command.HitColumn(status))
	if server.Feed.Wants(events.LongQueries) && server.LongQueries.Long(result.Visited) {
		server.LongQueries.Add(&events.Query{
			Time: server.Clock(), Peer: s.Peer, Command: command.Name, Request: req, Visited: result.Visited,
		})
	}
	return status
}

// tally counts a command under its key's prefix, if "stats detail" is on.
func (s *Session) tally(key []byte, calls, hits stats.Column) {
	if !s.Server.Feed.Wants(events.PrefixUse) {
		return
	}
	prefix, _, found := bytes.Cut(key, []byte{s.Server.Config.DetailDelimiter})
	if !found {
		prefix = nil
	}
	if len(prefix) > 0 || s.Dialect.FullDetail {
		s.Server.Detail.Count(prefix, calls, hits)
	}
}

func (s *Session) publish(e *events.Event) {
	e.Time, e.Conn, e.Peer = s.Server.Clock(), s.ID, s.Peer
	s.Server.Feed.Publish(e)
}

// CommandKinds are the kinds of event for which a codec must call NoteCommand.
const CommandKinds = events.Commands | events.Deletions

// NoteCommand tells the observers of a text command that is about to run.
func (s *Session) NoteCommand(verb string, line []byte) {
	if s.metaDeleter = nil; verb == "md" {
		s.metaDeleter = s
	}
	if s.Server.Feed.Wants(events.Commands) {
		s.publish(&events.Event{Kind: events.Commands, Text: line})
	}
}

// Evicted is the server's [engine.Config.Evicted].
func (s *Server) Evicted(item *engine.Item) {
	if !s.Feed.Wants(events.Evictions) {
		return
	}
	e := events.Event{
		Kind: events.Evictions, Time: s.Clock(), Text: item.Key, Status: "no", TTL: -1, Class: item.Class, Size: item.Value.Len,
	}
	if item.Marks&engine.Fetched != 0 {
		e.Status = "yes"
	}
	if item.Expiry != engine.Never {
		e.TTL = int64(item.Expiry) - e.Time.Unix()
	}
	e.IdleSeconds = max(e.Time.Unix()-int64(item.Accessed), 0)
	s.Feed.Publish(&e)
}

// Opened tells the observers of a new connection, once its ID, Peer and Listener are set.
func (s *Session) Opened() {
	s.ending = ""
	s.Connections.Add(1)
	s.noteConnection("")
}

// Ending is why a connection ends, in the words that watchers read.
type Ending string

// The endings.
const (
	EndedNormally Ending = "normal"
	EndedIdle     Ending = "idle_timeout"
	EndedInError  Ending = "error"
)

// End notes why the connection is about to end. The first reason stands.
func (s *Session) End(reason Ending) { s.ending = cmp.Or(s.ending, reason) }

// QuitCommand is Quit for the command of that name, which is counted.
func (s *Session) QuitCommand() Step {
	s.Counters.Inc(stats.Quits)
	return s.Quit()
}

// Quit returns the step of a client's request to close. Any other Close is taken for an error.
func (s *Session) Quit() Step {
	s.End(EndedNormally)
	return Close
}

// Closed tells the observers that a connection has ended. Each Opened has one.
func (s *Session) Closed() {
	s.Connections.Add(-1)
	if s.InputEnded {
		s.End(EndedNormally)
	}
	s.End(EndedInError)
	s.noteConnection(string(s.ending))
	s.metaDeleter = nil
}

func (s *Session) noteConnection(reason string) {
	if !s.Server.Feed.Wants(events.Connections) {
		return
	}
	transport := s.Listener.Network()
	if transport == "unix" {
		transport = "local"
	}
	s.publish(&events.Event{Kind: events.Connections, Verb: transport, Status: reason})
}
