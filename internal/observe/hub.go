// Package observe is what watches a server from beside the request path: its
// log, its counters, and the events that watchers read.
//
// A [Hub] is shared by all workers. Each worker has a [Recorder] of its own, so
// counting touches nothing that is shared.
package observe

import (
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

// Hub is safe for concurrent use.
type Hub struct {
	Log zerolog.Logger
	// Verbosity is 1 to log errors of connections, 2 for their commands too, and
	// 3 for their states.
	Verbosity atomic.Int32

	// Clock never runs backwards. Started is its first reading.
	Clock   func() time.Time
	Started time.Time

	// Events also says whether Detail and LongQueries are on.
	Events      events.Bus
	Detail      stats.Detail
	LongQueries events.Detector

	// Recorders has one for each worker.
	Recorders []*Recorder
}

// NewHub returns a server's hub. Timings is nil unless metrics are served.
func NewHub(cfg *config.Config, log zerolog.Logger, clock func() time.Time, timings Timings) *Hub {
	h := &Hub{Log: log, Clock: clock, Started: clock()}
	h.Verbosity.Store(int32(cfg.Verbosity))
	h.Events.Switch(events.PrefixUse, cfg.DetailOn && !cfg.ForbidDetail)
	for range cfg.Workers {
		h.Recorders = append(h.Recorders, &Recorder{HotKeys: new(stats.HotKeys), events: &h.Events, timings: timings})
	}
	return h
}

// Now is the clock in whole seconds.
func (h *Hub) Now() engine.Time { return engine.Time(h.Clock().Unix()) }

// Verbose reports whether the verbosity is at least level.
func (h *Hub) Verbose(level int32) bool { return h.Verbosity.Load() >= level }

// Evicted is the engine's [engine.Config.Evicted].
func (h *Hub) Evicted(item *engine.Item) {
	if !h.Events.Wants(events.Evictions) {
		return
	}
	e := events.Event{
		Kind: events.Evictions, Time: h.Clock(), Text: item.Key, Status: "no", TTL: -1, Class: item.Class, Size: item.Value.Len,
	}
	if item.Marks&engine.Fetched != 0 {
		e.Status = "yes"
	}
	if item.Expiry != engine.Never {
		e.TTL = int64(item.Expiry) - e.Time.Unix()
	}
	e.IdleSeconds = max(e.Time.Unix()-int64(item.Accessed), 0)
	h.Events.Publish(&e)
}
