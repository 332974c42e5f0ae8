package report

import (
	"fmt"
	"math"

	"github.com/quiver-cache/quiver/internal/protocol"
)

// regionsPerStep is how many regions "stats extstore" lists in one step, and how many a sum over them covers in one.
const regionsPerStep = 64

// FlashFigure is a figure that only a server with flash has. Its name in "stats" is memcached's, where that has one.
type FlashFigure struct {
	Figure
	Metric string
}

// FlashFigures returns them all.
func FlashFigures() []FlashFigure {
	figure := func(name, metric string, kind Kind, help string, read func(*Totals) int64) FlashFigure {
		return FlashFigure{Figure{name, kind, help, read}, "quiver_flash_" + metric}
	}
	return []FlashFigure{
		figure("extstore_limit_maxbytes", "limit_bytes", Gauge, "The size of all regions together.", func(s *Totals) int64 { return s.Flash.LimitBytes }),
		figure("extstore_objects_used", "items", Gauge, "Items whose values are on flash.", func(s *Totals) int64 { return s.Flash.Items }),
		figure("extstore_bytes_used", "item_bytes", Gauge, "Bytes of flash in those items.", func(s *Totals) int64 { return s.Flash.Bytes }),
		figure("extstore_bytes_fragmented", "garbage_bytes", Gauge, "Bytes of flash in values that have gone since.", func(s *Totals) int64 { return s.Flash.GarbageBytes }),
		figure("extstore_pages_used", "used_regions", Gauge, "Regions that have records.", func(s *Totals) int64 { return s.Flash.RegionsUsed }),
		figure("extstore_pages_free", "free_regions", Gauge, "Regions that have none.", func(s *Totals) int64 { return s.Flash.RegionsFree }),
		figure("extstore_io_queue", "pending_reads", Gauge, "Reads that have been issued and have not ended.", func(s *Totals) int64 { return s.Flash.ReadsOut }),
		figure("extstore_write_limited", "write_limited", Gauge, "1 while `--flash-write-limit` holds writes back.", func(s *Totals) int64 { return s.Flash.Limited }),

		figure("extstore_objects_written", "moved_items_total", Counter, "Values moved from memory to flash.", func(s *Totals) int64 { return s.Flash.ItemsWritten }),
		figure("extstore_bytes_written", "written_bytes_total", Counter, "Bytes written to flash, rewrites included.", func(s *Totals) int64 { return s.Flash.BytesWritten }),
		figure("extstore_objects_read", "read_items_total", Counter, "Values read from flash.", func(s *Totals) int64 { return s.Flash.ItemsRead }),
		figure("extstore_bytes_read", "read_bytes_total", Counter, "Their length.", func(s *Totals) int64 { return s.Flash.BytesRead }),
		figure("get_extstore", "hits_total", Counter, "Commands served with a value from flash.", func(s *Totals) int64 { return s.Flash.Hits }),
		figure("recache_from_extstore", "restored_items_total", Counter, "Values that reads have brought back to memory.", func(s *Totals) int64 { return s.Flash.ItemsRestored }),
		figure("get_aborted_extstore", "aborted_reads_total", Counter, "Reads whose client left before they ended.", func(s *Totals) int64 { return s.Flash.ReadsAborted }),
		figure("get_oom_extstore", "refused_reads_total", Counter, "Reads for which there was no memory.", func(s *Totals) int64 { return s.Flash.ReadsRefused }),

		figure("extstore_page_allocs", "opened_regions_total", Counter, "Regions that writing has begun in.", func(s *Totals) int64 { return s.Flash.RegionsOpened }),
		figure("extstore_page_reclaims", "reclaimed_regions_total", Counter, "Regions freed without the loss of an item.", func(s *Totals) int64 { return s.Flash.RegionsReclaimed }),
		figure("extstore_page_evictions", "evicted_regions_total", Counter, "Regions freed by evicting from them.", func(s *Totals) int64 { return s.Flash.RegionsEvicted }),
		figure("extstore_compact_rescues", "rewritten_items_total", Counter, "Values rewritten so that their region could be freed.", func(s *Totals) int64 { return s.Flash.ItemsRescued }),
		figure("extstore_compact_skipped", "skipped_items_total", Counter, "Idle items evicted instead, because flash was full.", func(s *Totals) int64 { return s.Flash.ItemsSkipped }),
		figure("extstore_objects_evicted", "evicted_items_total", Counter, "Those, and the items evicted from flash because keys filled the memory.", func(s *Totals) int64 { return s.Flash.ItemsEvicted }),
		figure("extstore_bytes_evicted", "evicted_bytes_total", Counter, "Bytes of flash in the evicted items.", func(s *Totals) int64 { return s.Flash.BytesEvicted }),

		figure("miss_from_extstore", "lost_on_read_total", Counter, "Items removed because a client's read of their value failed.", func(s *Totals) int64 { return s.Flash.ReadMisses }),
		figure("extstore_compact_lost", "lost_on_rewrite_total", Counter, "Items removed because their value could not be rewritten.", func(s *Totals) int64 { return s.Flash.ItemsLost }),
		figure("badcrc_from_extstore", "bad_checksums_total", Counter, "Values whose checksum was wrong.", func(s *Totals) int64 { return s.Flash.BadChecksums }),
		figure("extstore_read_errors", "read_errors_total", Counter, "Other reads that failed or timed out.", func(s *Totals) int64 { return s.Flash.ReadErrors }),
		figure("extstore_write_errors", "write_errors_total", Counter, "Writes that failed, as on a full disk.", func(s *Totals) int64 { return s.Flash.WriteErrors }),
	}
}

func (r *Report) flash(base, now *Totals) {
	tier := r.source.Cache.Flash()
	if tier == nil {
		return
	}
	r.cache.Charge(tier.Regions() / regionsPerStep)
	for _, figure := range FlashFigures() {
		r.add(figure.Name, figure.since(base, now))
	}
}

func (r *Report) flashSettings() {
	cfg := &r.source.Config.Flash
	if len(cfg.Files) == 0 {
		return
	}
	r.add("ext_item_size", cfg.MinBytes)
	r.add("ext_item_age", choose(cfg.IdleSeconds < 0, math.MaxUint32, cfg.IdleSeconds))
	r.add("ext_recache_rate", cfg.RestoreRate)
	r.add("ext_max_frag", fmt.Sprintf("%.2f", float64(cfg.CompactPercent)/100))
	r.add("flash_write_limit", cfg.DailyBytes)
}

// regions is "stats extstore".
func (r *Report) regions() {
	tier, next := r.source.Cache.Flash(), 0
	if tier == nil {
		return
	}
	r.more = func() protocol.Step {
		for end := min(next+regionsPerStep, tier.Regions()); next < end; next++ {
			sequence, bytes := tier.Region(next)
			r.add(fmt.Sprint(next, ":version"), sequence)
			r.add(fmt.Sprint(next, ":bytes"), bytes)
		}
		if next == tier.Regions() {
			r.more = nil
		}
		return protocol.Next
	}
}
