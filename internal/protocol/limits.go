package protocol

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/process"
)

// ChangeLimits lets change edit the engine's limits, and applies them unless it
// fails. Concurrent changes of different limits do not undo each other.
func (s *Server) ChangeLimits(change func(*engine.Limits) error) error {
	s.changingLimits.Lock()
	defer s.changingLimits.Unlock()
	limits := s.Engine.Limits()
	if err := change(&limits); err != nil {
		return err
	}
	return s.Engine.SetLimits(limits)
}

// SetMaxConnections changes the connection limit.
func (s *Server) SetMaxConnections(n int) {
	s.changingLimits.Lock()
	defer s.changingLimits.Unlock()
	if s.Provision != nil {
		s.Provision(n)
	}
	s.Listener.SetLimit(n)
}

// The ways in which a Tunable refuses a value. Any other error is the engine's.
var (
	ErrMalformed  = errors.New("bad command line format")
	ErrBadValue   = errors.New("bad value")
	ErrOutOfRange = errors.New("the value is out of range")
	ErrTooVerbose = errors.New("cannot change the verbosity over the limit")
)

// Tunable is a setting that "config" reads and changes while the server runs.
type Tunable struct {
	Name string
	// InSettings lists it in "stats settings" under the same name.
	InSettings bool
	// InCluster says that it exists only on a node of a cluster.
	InCluster bool
	Get       func(*Server) string
	Set       func(*Server, string) error
}

// The defaults of the tunables that the server itself holds.
const (
	defaultScrubCount       = 96
	defaultMaxStatsPrefixes = 50
)

// Tunables is the table of them all.
var Tunables = []Tunable{
	numeric("memlimit", false, func(s *Server) int64 { return s.Engine.Limits().MemoryBytes >> 20 }, setMemoryLimit),
	numeric("sticky_limit", false, func(s *Server) int64 { return s.Engine.Limits().StickyBytes >> 20 }, setStickyLimit),
	numeric("maxconns", false, func(s *Server) int64 { return s.Listener.Stats().Limit }, setMaxConnections),
	numeric("verbosity", true, func(s *Server) int64 { return int64(s.Verbosity.Load()) }, setVerbosity),
	maxElements("max_list_size", engine.List),
	maxElements("max_set_size", engine.Set),
	maxElements("max_map_size", engine.Map),
	maxElements("max_btree_size", engine.BTree),
	numeric("max_element_bytes", true,
		func(s *Server) int64 { return int64(s.Engine.Limits().MaxElementBytes) + lineEndBytes }, setMaxElementBytes),
	numeric("scrub_count", true, func(s *Server) int64 { return s.ScrubCount.Load() }, setScrubCount),
	numeric("max_stats_prefixes", true, func(s *Server) int64 { return s.MaxStatsPrefixes.Load() },
		func(s *Server, n int64) error { s.MaxStatsPrefixes.Store(n); return nil }),
	failStopTunable,
	beatTunable("hbtimeout", func(timeout, _ time.Duration) time.Duration { return timeout }, Cluster.SetBeatTimeout),
	beatTunable("hbfailstop", func(_, failStop time.Duration) time.Duration { return failStop }, Cluster.SetBeatFailStop),
}

// Has reports whether the server has a tunable.
func (s *Server) Has(t *Tunable) bool { return !t.InCluster || s.Cluster != nil }

// numeric makes a tunable of a number from 0 to 2^32-1.
func numeric(name string, inSettings bool, get func(*Server) int64, set func(*Server, int64) error) Tunable {
	return Tunable{
		Name: name, InSettings: inSettings,
		Get: func(s *Server) string { return strconv.FormatInt(get(s), 10) },
		Set: func(s *Server, text string) error {
			n, err := strconv.ParseInt(text, 10, 64)
			if err != nil || n < 0 || n > math.MaxUint32 {
				return ErrMalformed
			}
			return set(s, n)
		},
	}
}

func setMemoryLimit(s *Server, mib int64) error {
	return s.ChangeLimits(func(limits *engine.Limits) error {
		if limits.MemoryBytes = mib << 20; mib == 0 || mib<<20 < max(s.Engine.Stats().UsedBytes, limits.StickyBytes) {
			return ErrBadValue
		}
		return nil
	})
}

func setStickyLimit(s *Server, mib int64) error {
	return s.ChangeLimits(func(limits *engine.Limits) error {
		if limits.StickyBytes = mib << 20; mib<<20 < s.Engine.Stats().StickyBytes || mib<<20 > limits.MemoryBytes {
			return ErrBadValue
		}
		return nil
	})
}

func setMaxConnections(s *Server, n int64) error {
	const most, spareDescriptors = 1_000_000, 32
	open := s.Listener.Stats().Open
	wanted := uint64(n) + uint64(4*len(s.Workers)+2*len(s.Config.Listeners)+spareDescriptors)
	if n <= open+open/10 || n > most || s.departure.announced.Load() || process.RaiseDescriptorLimit(wanted) < wanted {
		return ErrOutOfRange
	}
	s.SetMaxConnections(int(n))
	return nil
}

func setVerbosity(s *Server, level int64) error {
	if level > 2 {
		return ErrTooVerbose
	}
	s.Verbosity.Store(int32(level))
	return nil
}

// maxElements makes the tunable of a collection type's capacity, which only grows.
func maxElements(name string, t engine.Type) Tunable {
	const most = 1_000_000
	return Tunable{
		Name: name, InSettings: true,
		Get: func(s *Server) string { return strconv.Itoa(s.Engine.Limits().MaxElements[t]) },
		Set: func(s *Server, text string) error {
			n, err := strconv.ParseInt(text, 10, 64)
			if err != nil {
				return ErrMalformed
			}
			if n < 0 || n > most {
				n = most
			}
			return s.ChangeLimits(func(limits *engine.Limits) error {
				if int(n) <= limits.MaxElements[t] {
					return ErrBadValue
				}
				limits.MaxElements[t] = int(n)
				return nil
			})
		},
	}
}

// lineEndBytes is the CRLF that Arcus counts as part of an element.
const lineEndBytes = 2

func setMaxElementBytes(s *Server, n int64) error {
	if n < 1<<10 || n > 32<<10 {
		return ErrBadValue
	}
	return s.ChangeLimits(func(limits *engine.Limits) error {
		limits.MaxElementBytes = int(n - lineEndBytes)
		return nil
	})
}

func setScrubCount(s *Server, n int64) error {
	if n < 16 || n > 320 {
		return ErrBadValue
	}
	s.ScrubCount.Store(n)
	return nil
}
