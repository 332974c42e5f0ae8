package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/quiver-cache/quiver/internal/textconn"
)

const (
	// listLength is the most hot keys and prefixes in a frame.
	listLength = 50
	// prefixPages bounds the server's work for a frame, however many prefixes it has.
	prefixPages = 5
)

// sample is what a server says at one moment. It may refuse any part but the first.
type sample struct {
	at                    time.Time
	general, workers, hot textconn.Stats
	prefixes              []prefixRow
	notes                 notes
	// latency is that of the interval which ended with this sample.
	latency latency
}

// frame is one view of top, and its JSON.
type frame struct {
	Server        string    `json:"server"`
	Time          time.Time `json:"time"`
	Version       string    `json:"version"`
	UptimeSeconds int64     `json:"uptime_seconds"`
	Items         int64     `json:"items"`
	Connections   int64     `json:"connections"`
	MaxConns      int64     `json:"max_connections"`
	// HitRatio is nil if nothing was read in the interval.
	HitRatio *float64 `json:"hit_ratio"`
	Rates    rates    `json:"per_second"`
	Latency  latency  `json:"latency_seconds"`
	Memory   memory   `json:"memory_bytes"`
	// Flash is nil for a server without a flash tier.
	Flash    *flashTier  `json:"flash,omitempty"`
	Workers  []workerRow `json:"workers"`
	HotKeys  []hotRow    `json:"hot_keys"`
	Prefixes []prefixRow `json:"prefixes"`
	Notes    notes       `json:"notes,omitzero"`
}

type rates struct {
	Operations   float64 `json:"operations"`
	Gets         float64 `json:"gets"`
	Sets         float64 `json:"sets"`
	Deletes      float64 `json:"deletes"`
	Evictions    float64 `json:"evictions"`
	Connections  float64 `json:"connections"`
	BytesRead    float64 `json:"bytes_read"`
	BytesWritten float64 `json:"bytes_written"`
}

type memory struct {
	Limit   float64 `json:"limit"`
	Items   float64 `json:"items"`
	Index   float64 `json:"index"`
	Buffers float64 `json:"buffers"`
}

type flashTier struct {
	Limit        float64 `json:"limit_bytes"`
	Used         float64 `json:"item_bytes"`
	Items        float64 `json:"items"`
	Hits         float64 `json:"hits_per_second"`
	BytesWritten float64 `json:"bytes_written_per_second"`
	Errors       float64 `json:"errors"`
}

type workerRow struct {
	Connections int64   `json:"connections"`
	Operations  float64 `json:"operations_per_second"`
	Busy        float64 `json:"busy_ratio"`
}

type hotRow struct {
	Key      string  `json:"key"`
	Requests float64 `json:"requests_per_second"`
	Share    float64 `json:"share"`
}

type prefixRow struct {
	Prefix string `json:"prefix"`
	Items  int64  `json:"items"`
	Bytes  int64  `json:"bytes"`
}

// notes say why a list is missing or incomplete.
type notes struct {
	Workers  string `json:"workers,omitempty"`
	HotKeys  string `json:"hot_keys,omitempty"`
	Prefixes string `json:"prefixes,omitempty"`
}

// takeFigures is takeSample without the lists, which cost the server more.
func takeFigures(c *textconn.Conn) (*sample, error) {
	general, err := c.Stats()
	if err != nil {
		return nil, err
	}
	s := &sample{at: time.Now(), general: general}
	s.workers, err = c.Stats("workers")
	return s, noteRefusal(&s.notes.Workers, err)
}

func takeSample(c *textconn.Conn) (*sample, error) {
	s, err := takeFigures(c)
	if err != nil {
		return nil, err
	}
	s.hot, err = c.Stats("hotkeys", strconv.Itoa(listLength))
	if err = noteRefusal(&s.notes.HotKeys, err); err != nil {
		return nil, err
	}
	return s, noteRefusal(&s.notes.Prefixes, s.readPrefixes(c))
}

func noteRefusal(note *string, err error) error {
	if refusal, ok := errors.AsType[*textconn.ReplyError](err); ok {
		*note = "not available: " + refusal.Reply
		return nil
	}
	return err
}

func (s *sample) readPrefixes(c *textconn.Conn) (err error) {
	cursor := "0"
	for range prefixPages {
		cursor, err = scanPage(c, fmt.Sprintf("scan prefix %s count %d", cursor, scanCount), func(words []string) error {
			items, _ := strconv.ParseInt(words[1], 10, 64)
			size, _ := strconv.ParseInt(words[2], 10, 64)
			s.prefixes = append(s.prefixes, prefixRow{words[0], items, size})
			return nil
		})
		if err != nil || cursor == "0" {
			break
		}
	}
	if err == nil && cursor != "0" {
		s.notes.Prefixes = fmt.Sprintf("the largest of only %d prefixes; there are more", len(s.prefixes))
	}
	slices.SortFunc(s.prefixes, func(a, b prefixRow) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Prefix, b.Prefix))
	})
	s.prefixes = s.prefixes[:min(len(s.prefixes), listLength)]
	return err
}

// rate is how fast a counter has grown. One that has fallen was reset, and has grown from 0.
func rate(before, after textconn.Stats, name string, elapsed time.Duration) float64 {
	growth := after.Number(name) - before.Number(name)
	if growth < 0 {
		growth = after.Number(name)
	}
	return growth / elapsed.Seconds()
}

func newFrame(server string, before, s *sample) *frame {
	elapsed, value := s.at.Sub(before.at), s.general.Number
	perSecond := func(name string) float64 { return rate(before.general, s.general, name, elapsed) }
	f := &frame{
		Server: server, Time: s.at, Version: cmp.Or(s.general.Get("quiver_version"), s.general.Get("version")),
		UptimeSeconds: int64(value("uptime")), Items: int64(value("curr_items")),
		Connections: int64(value("curr_connections")), MaxConns: int64(value("max_connections")),
		Rates: rates{
			Gets: perSecond("cmd_get"), Sets: perSecond("cmd_set"), Deletes: perSecond("delete_hits") + perSecond("delete_misses"),
			Evictions: perSecond("evictions"), Connections: perSecond("total_connections"),
			BytesRead: perSecond("bytes_read"), BytesWritten: perSecond("bytes_written"),
		},
		Memory: memory{
			Limit: value("limit_maxbytes"), Items: cmp.Or(value("item_memory_bytes"), value("bytes")),
			Index: value("index_memory_bytes"), Buffers: value("buffer_memory_bytes"),
		},
		Workers: []workerRow{}, HotKeys: hotRows(s.hot), Prefixes: append([]prefixRow{}, s.prefixes...), Notes: s.notes, Latency: s.latency,
	}
	if hits, misses := perSecond("get_hits"), perSecond("get_misses"); hits+misses > 0 {
		f.HitRatio = new(hits / (hits + misses))
	}
	if limit := value("extstore_limit_maxbytes"); limit > 0 {
		f.Flash = &flashTier{
			Limit: limit, Used: value("extstore_bytes_used"), Items: value("extstore_objects_used"),
			Hits: perSecond("get_extstore"), BytesWritten: perSecond("extstore_bytes_written"),
			Errors: value("badcrc_from_extstore") + value("extstore_read_errors") + value("extstore_write_errors"),
		}
	}
	for i := 0; s.workers.Get(fmt.Sprint(i, ":operations")) != ""; i++ {
		worker := fmt.Sprint(i, ":")
		row := workerRow{
			Connections: int64(s.workers.Number(worker + "connections")),
			Operations:  rate(before.workers, s.workers, worker+"operations", elapsed),
			Busy:        min(rate(before.workers, s.workers, worker+"busy_microseconds", elapsed)/1e6, 1),
		}
		f.Workers = append(f.Workers, row)
		f.Rates.Operations += row.Operations
	}
	if len(f.Workers) == 0 {
		f.Rates.Operations = f.Rates.Gets + f.Rates.Sets + f.Rates.Deletes
	}
	return f
}

func hotRows(hot textconn.Stats) []hotRow {
	rows := []hotRow{}
	for rank := 1; hot.Get(fmt.Sprint(rank, ":key")) != ""; rank++ {
		requests := hot.Number(fmt.Sprint(rank, ":requests"))
		rows = append(rows, hotRow{
			Key:      hot.Get(fmt.Sprint(rank, ":key")),
			Requests: requests / max(hot.Number("window_seconds"), 1),
			Share:    requests / max(hot.Number("requests"), 1),
		})
	}
	return rows
}
