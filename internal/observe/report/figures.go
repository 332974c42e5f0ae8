package report

import (
	"slices"
	"sync"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

// Kind says how a figure moves.
type Kind uint8

const (
	// Counter only grows, and "stats" shows its growth since the last reset.
	Counter Kind = iota
	// Gauge is a present amount.
	Gauge
)

// Figure is one number of the general report, and of the metrics.
type Figure struct {
	Name string
	Kind Kind
	Help string
	Read func(*Totals) int64
}

// since returns a counter's growth between two readings, or a gauge's latest value.
func (f *Figure) since(base, now *Totals) int64 {
	if f.Kind == Counter {
		return f.Read(now) - f.Read(base)
	}
	return f.Read(now)
}

// Figures returns every figure: those below, then the workers' counters.
var Figures = sync.OnceValue(func() []Figure {
	figures := slices.Concat(connectionFigures(), memoryFigures(), evictionFigures(), observerFigures(), sumFigures())
	for counter, definition := range stats.Definitions() {
		figures = append(figures, Figure{definition.Name, Counter, definition.Help,
			func(s *Totals) int64 { return int64(s.Counters[counter]) }})
	}
	return figures
})

func connectionFigures() []Figure {
	return []Figure{
		{"max_connections", Gauge, "The connection limit.", func(s *Totals) int64 { return s.Listener.Limit }},
		{"curr_connections", Gauge, "Open connections.", func(s *Totals) int64 { return s.Listener.Open }},
		{"total_connections", Counter, "Connections accepted.", func(s *Totals) int64 { return s.Listener.Accepted }},
		{"rejected_connections", Counter, "Connections refused at the limit.", func(s *Totals) int64 { return s.Listener.Refused }},
		{"connection_structures", Gauge, "Connection records in use, one for each open connection.", func(s *Totals) int64 { return s.Listener.Open }},
		{"accepting_conns", Gauge, "1 unless accepting has had to stop.", func(s *Totals) int64 { return choose[int64](s.Listener.Paused, 0, 1) }},
		{"listen_disabled_num", Counter, "Times that accepting had to stop.", func(s *Totals) int64 { return s.Listener.Pauses }},
	}
}

func memoryFigures() []Figure {
	type class = engine.ClassStats
	return []Figure{
		{"limit_maxbytes", Gauge, "The memory limit, which covers items and the index.", func(s *Totals) int64 { return s.Limits.MemoryBytes }},
		{"engine_maxbytes", Gauge, "The memory limit, under the name that Arcus gives it.", func(s *Totals) int64 { return s.Limits.MemoryBytes }},
		{"bytes", Gauge, "Bytes in items, with their keys, headers and elements.", func(s *Totals) int64 { return s.Engine.Bytes }},
		{"item_memory_bytes", Gauge, "Memory taken for items, unused room in their pages included.", func(s *Totals) int64 { return s.Engine.UsedBytes - s.Engine.IndexBytes }},
		{"index_memory_bytes", Gauge, "Memory taken for lookup and eviction.", func(s *Totals) int64 { return s.Engine.IndexBytes }},
		{"buffer_memory_bytes", Gauge, "Memory in connection buffers, which lies outside the memory limit.", func(s *Totals) int64 { return s.BufferBytes }},
		{"large_buffer_memory_bytes", Gauge, "The part of the connection buffers that read_buf_mem_limit caps.", func(s *Totals) int64 { return s.ExtraBufferBytes }},
		{"curr_items", Gauge, "Items held. A collection is one item.", func(s *Totals) int64 { return s.Engine.Items }},
		{"total_items", Counter, "Items stored and collections created.", func(s *Totals) int64 { return s.Engine.TotalItems }},
		{"sticky_items", Gauge, "Sticky items held.", func(s *Totals) int64 { return s.Engine.StickyItems }},
		{"sticky_bytes", Gauge, "Bytes in sticky items.", func(s *Totals) int64 { return s.Engine.StickyBytes }},
		{"sticky_limit", Gauge, "Bytes that sticky items may take.", func(s *Totals) int64 { return s.Limits.StickyBytes }},
		{"get_expired", Counter, "Reads that met an expired item.", func(s *Totals) int64 { return s.Engine.GetExpired }},
		{"get_flushed", Counter, "Reads that met a flushed item.", func(s *Totals) int64 { return s.Engine.GetFlushed }},
		{"evictions", Counter, "Live items removed to make room.", overClasses(func(c *class) int64 { return c.Evicted })},
		{"evicted_unfetched", Counter, "Evicted items that nobody had read.", overClasses(func(c *class) int64 { return c.EvictedUnfetched })},
		{"reclaimed", Counter, "Expired and flushed items whose memory was freed.", overClasses(func(c *class) int64 { return c.Reclaimed })},
		{"expired_unfetched", Counter, "Expired items that nobody had read.", overClasses(func(c *class) int64 { return c.ExpiredUnfetched })},
		{"outofmemorys", Counter, "Allocations that failed.", overClasses(func(c *class) int64 { return c.OutOfMemory })},
	}
}

func evictionFigures() []Figure {
	figures := []Figure{
		{"get_evicted", Counter, "Reads that missed a key which had been evicted lately.", func(s *Totals) int64 { return s.Engine.GetEvicted }},
		{"evicted_recent", Counter, "Items evicted before their time, because recent items alone filled the memory.", func(s *Totals) int64 { return s.Engine.EvictedRecent }},
		{"evicted_idle_seconds", Counter, "For how long the evicted items had been unused, added up.", func(s *Totals) int64 { return s.Engine.EvictedIdleSeconds }},
	}
	for i, span := range [len(engine.IdleBounds)]struct{ name, words string }{
		{"ten_seconds", "10 seconds"}, {"minute", "a minute"}, {"ten_minutes", "10 minutes"}, {"hour", "an hour"}, {"day", "a day"},
	} {
		figures = append(figures, Figure{"evicted_within_" + span.name, Counter, "Items evicted within " + span.words + " of their last store or read.",
			func(s *Totals) int64 { return s.Engine.EvictedWithin[i] }})
	}
	return figures
}

func observerFigures() []Figure {
	return []Figure{
		{"log_watchers", Gauge, "Connections that watch.", func(s *Totals) int64 { return s.Watchers.Watchers }},
		{"log_watcher_sent", Counter, "Lines passed to watchers.", func(s *Totals) int64 { return s.Watchers.Sent }},
		{"log_watcher_skipped", Counter, "Lines dropped because a watcher was too slow.", func(s *Totals) int64 { return s.Watchers.Skipped }},
		{"detail_dropped", Counter, "Commands that `stats detail` had no room to count.", func(s *Totals) int64 { return s.DetailDropped }},
	}
}

// sumFigures are those that Arcus has beside their parts.
func sumFigures() []Figure {
	return []Figure{
		{"cmd_incr", Counter, "The sum of `incr_hits` and `incr_misses`.", sum(stats.IncrHits, stats.IncrMisses)},
		{"cmd_decr", Counter, "The sum of `decr_hits` and `decr_misses`.", sum(stats.DecrHits, stats.DecrMisses)},
		{"cmd_delete", Counter, "The sum of `delete_hits` and `delete_misses`.", sum(stats.DeleteHits, stats.DeleteMisses)},
		{"cmd_cas", Counter, "The sum of `cas_hits`, `cas_misses` and `cas_badval`.", sum(stats.CASHits, stats.CASMisses, stats.CASBadValues)},
	}
}

func sum(counters ...stats.Counter) func(*Totals) int64 {
	return func(s *Totals) (total int64) {
		for _, counter := range counters {
			total += int64(s.Counters[counter])
		}
		return total
	}
}

func overClasses(read func(*engine.ClassStats) int64) func(*Totals) int64 {
	return func(s *Totals) (total int64) {
		for i := range s.Engine.Classes {
			total += read(&s.Engine.Classes[i])
		}
		return total
	}
}
