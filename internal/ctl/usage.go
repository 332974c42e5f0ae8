package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

const (
	largestKeys = 10
	// keptKeyBytes bounds the memory of a sampled key. Its pattern comes from that much of it.
	keptKeyBytes = 250
	// nameCells is the width at which a pattern or a key is shortened.
	nameCells = 80
)

// Usage is a report of which kinds of key use a server's memory.
type Usage struct {
	// Glob chooses the keys.
	Glob string
	// Sample is about how many keys are looked at, and Limit how many patterns are shown.
	Sample, Limit int
}

type usageReport struct {
	// Estimate says that the figures have been scaled up from a sample.
	Estimate    bool  `json:"estimate"`
	Sampled     int   `json:"sampled_items"`
	ServerItems int64 `json:"server_items"`
	// Items and Bytes are those of the keys that match the glob.
	Items    int64          `json:"items"`
	Bytes    int64          `json:"bytes"`
	Patterns []patternUsage `json:"patterns"`
	// Other sums up the patterns beyond the limit.
	Other   *patternUsage `json:"other,omitempty"`
	Largest []listedKey   `json:"largest"`
}

type patternUsage struct {
	Pattern string `json:"pattern"`
	Items   int64  `json:"items"`
	Bytes   int64  `json:"bytes"`
	Sampled int    `json:"sampled_items"`
	TTL     int64  `json:"median_ttl"`
	Idle    int64  `json:"median_idle_seconds"`
}

// Print takes the sample, and writes the report.
func (u Usage) Print(c *textconn.Conn, out Output) error {
	r, err := u.measure(c)
	refusal, refused := errors.AsType[*textconn.ReplyError](err)
	switch {
	case isBadFormat(err), refused && refusal.Reply == "ERROR":
		return fmt.Errorf("%s does not list the sizes of its keys, so it may not be Quiver: %w", c.Addr, err)
	case err != nil:
		return err
	case out.JSON:
		return out.Value(r)
	}
	return r.print(out)
}

func (u Usage) measure(c *textconn.Conn) (*usageReport, error) {
	glob, ok := keytext.ParseGlob([]byte(u.Glob))
	switch {
	case !ok:
		return nil, errBadGlob
	case u.Sample < 1000 || u.Sample > 1_000_000:
		return nil, errors.New("--sample must be from 1000 to 1000000")
	case u.Limit < 1:
		return nil, errors.New("--limit must be at least 1")
	}
	stats, err := c.Stats()
	if err != nil {
		return nil, err
	}
	r := &usageReport{ServerItems: int64(stats.Number("curr_items")), Patterns: []patternUsage{}, Largest: []listedKey{}}
	var keys []*sampledKey
	// The glob is applied here, since the scale depends on how many keys did not match.
	all, err := sampleKeys(c, float64(r.ServerItems), u.Sample, func(listed listedKey) {
		r.Sampled++
		key := decodeKey(listed.Key)
		if matched, _ := glob.Match(key); matched {
			keys = append(keys, &sampledKey{string(key[:min(len(key), keptKeyBytes)]), listed.Bytes, listed.TTL, listed.IdleSeconds})
			r.noteSize(listed)
		}
	})
	if err != nil {
		return nil, err
	}
	r.Estimate = !all
	r.group(keys, u.Limit)
	return r, nil
}

// noteSize keeps the largest keys, in order.
func (r *usageReport) noteSize(key listedKey) {
	at := len(r.Largest)
	for at > 0 && r.Largest[at-1].Bytes < key.Bytes {
		at--
	}
	if at < largestKeys {
		r.Largest = slices.Insert(r.Largest[:min(len(r.Largest), largestKeys-1)], at, key)
	}
}

func (r *usageReport) group(keys []*sampledKey, limit int) {
	type group struct {
		pattern string
		bytes   int64
		keys    []*sampledKey
	}
	var groups []group
	groupKeys(keys, "", 0, func(pattern string, keys []*sampledKey) { groups = append(groups, group{pattern, bytesOf(keys), keys}) })
	slices.SortFunc(groups, func(a, b group) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.pattern, b.pattern)) })
	var rest []*sampledKey
	for i, g := range groups {
		if i < limit {
			r.Patterns = append(r.Patterns, r.sum(g.pattern, g.keys))
		} else {
			rest = append(rest, g.keys...)
		}
	}
	if len(rest) > 0 {
		r.Other = new(r.sum(fmt.Sprintf("(%d more patterns)", len(groups)-limit), rest))
	}
	r.Items, r.Bytes = r.scale(int64(len(keys))), r.scale(bytesOf(keys))
}

// scale turns an amount in the sample into one in the cache.
func (r *usageReport) scale(n int64) int64 {
	if !r.Estimate || r.Sampled == 0 {
		return n
	}
	return int64(math.Round(float64(n) * max(float64(r.ServerItems)/float64(r.Sampled), 1)))
}

// sum needs at least one key.
func (r *usageReport) sum(pattern string, keys []*sampledKey) patternUsage {
	p := patternUsage{Pattern: pattern, Items: r.scale(int64(len(keys))), Bytes: r.scale(bytesOf(keys)), Sampled: len(keys)}
	// Taking 1 away without a sign puts sticky (-1) and never (0) after every lifetime.
	slices.SortFunc(keys, func(a, b *sampledKey) int { return cmp.Compare(uint64(a.ttl-1), uint64(b.ttl-1)) })
	p.TTL = keys[len(keys)/2].ttl
	slices.SortFunc(keys, func(a, b *sampledKey) int { return cmp.Compare(a.idle, b.idle) })
	p.Idle = keys[len(keys)/2].idle
	return p
}

func (r *usageReport) print(out Output) error {
	var text strings.Builder
	total, largest := fmt.Sprintf("%s items use %s", count(float64(r.Items)), size(float64(r.Bytes))), "LARGEST KEYS"
	if r.Estimate {
		largest += " IN THE SAMPLE"
		fmt.Fprintf(&text, "About %s. All figures are estimates, from a sample of %s of the server's %s items.\n",
			total, count(float64(r.Sampled)), count(float64(r.ServerItems)))
	} else {
		fmt.Fprintf(&text, "%s. Every key was counted.\n", total)
	}
	if len(r.Patterns) > 0 {
		const patternRow, keyRow = "%9s %6s %6s %9s %6s %5s  %s\n", "%9s %5s %6s %5s  %s\n"
		fmt.Fprintf(&text, "\n"+patternRow, "MEMORY", "SHARE", "ITEMS", "AVERAGE", "TTL", "IDLE", "PATTERN")
		patterns := r.Patterns
		if r.Other != nil {
			patterns = append(slices.Clip(patterns), *r.Other)
		}
		for _, p := range patterns {
			fmt.Fprintf(&text, patternRow, size(float64(p.Bytes)), percent(float64(p.Bytes)/float64(max(r.Bytes, 1))), count(float64(p.Items)),
				size(float64(p.Bytes/max(p.Items, 1))), lifetime(p.TTL, roughTime), roughTime(p.Idle), cutMiddle(Text(p.Pattern), nameCells)+r.caveat(p))
		}
		fmt.Fprintf(&text, "\n"+keyRow, "MEMORY", "TYPE", "TTL", "IDLE", largest)
		for _, k := range r.Largest { // These are whole, so that they can be given to get.
			fmt.Fprintf(&text, keyRow, size(float64(k.Bytes)), k.Type, lifetime(k.TTL, roughTime), roughTime(k.IdleSeconds), Text(k.Key))
		}
	}
	_, err := fmt.Fprint(out, text.String())
	return err
}

// caveat marks an estimate that may be wrong by a third or more.
func (r *usageReport) caveat(p patternUsage) string {
	const enough = 30
	if !r.Estimate || p.Sampled >= enough {
		return ""
	}
	return fmt.Sprintf("  (rough: %d sampled)", p.Sampled)
}

// roughTime writes seconds in the largest unit of which there are at least two.
func roughTime(seconds int64) string {
	for _, unit := range []struct {
		name    string
		seconds int64
	}{{"d", 86400}, {"h", 3600}, {"m", 60}} {
		if seconds >= 2*unit.seconds {
			return fmt.Sprint((seconds+unit.seconds/2)/unit.seconds, unit.name)
		}
	}
	return exactSeconds(seconds)
}
