package ctl

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/rivo/uniseg"
)

// twoColumnsFrom is the width at which hot keys and prefixes stand side by side.
const twoColumnsFrom = 76

// line is a line of the view. Its text is printable, and fits.
type line struct {
	text    string
	heading bool
}

// render lays a frame out in at most height lines. The summary comes first, and the lists share the rest.
func render(f *frame, width, height int) []line {
	lines := summary(f, width)
	workers, room := workerList(f, width), height-len(lines)
	if width >= twoColumnsFrom {
		const gap = 3
		left := (width - gap) / 2
		hot, prefixes := hotList(f, left), prefixList(f, width-gap-left)
		rows := share(room, len(workers), max(len(hot), len(prefixes)))
		lines = appendList(lines, shorten(workers, rows[0]))
		lines = appendList(lines, sideBySide(shorten(hot, rows[1]), shorten(prefixes, rows[1]), left, gap))
	} else {
		lists := [][]string{workers, hotList(f, width), prefixList(f, width)}
		for i, rows := range share(room, len(lists[0]), len(lists[1]), len(lists[2])) {
			lines = appendList(lines, shorten(lists[i], rows))
		}
	}
	lines = lines[:min(len(lines), height)]
	for i := range lines {
		lines[i].text = fit(lines[i].text, width)
	}
	return lines
}

// share divides the rows among lists of these lengths, each of which follows a blank
// line. A list that cannot show its heading and one row gets nothing.
func share(room int, lengths ...int) []int {
	const least = 2
	rows := make([]int, len(lengths))
	for i := range rows {
		if room > least {
			rows[i], room = least, room-least-1
		}
	}
	for dealt := true; dealt; {
		dealt = false
		for i := range rows {
			if room > 0 && rows[i] > 0 && rows[i] < lengths[i] {
				rows[i], room, dealt = rows[i]+1, room-1, true
			}
		}
	}
	return rows
}

func shorten(list []string, rows int) []string {
	if len(list) > rows && rows > 2 {
		return append(list[:rows-1:rows-1], "…")
	}
	return list[:min(len(list), rows)]
}

func appendList(lines []line, list []string) []line {
	for i, text := range list {
		if i == 0 {
			lines = append(lines, line{})
		}
		lines = append(lines, line{text, i == 0})
	}
	return lines
}

func sideBySide(left, right []string, leftWidth, gap int) []string {
	rows := make([]string, max(len(left), len(right)))
	copy(rows, left)
	for i := range rows {
		rows[i] = fit(rows[i], leftWidth) + strings.Repeat(" ", gap)
		if i < len(right) {
			rows[i] += right[i]
		}
	}
	return rows
}

func summary(f *frame, width int) []line {
	hitRatio := "-"
	if f.HitRatio != nil {
		hitRatio = percent(*f.HitRatio)
	}
	title := fmt.Sprintf("%s  up %s  %s  version %s", Text(f.Server), uptime(f.UptimeSeconds), f.Time.Format(time.TimeOnly), Text(f.Version))
	used := f.Memory.Items + f.Memory.Index
	gauge := fmt.Sprintf("memory %s of %s ", size(used), size(f.Memory.Limit))
	lines := []line{{title, true}, {text: gauge + bar(used/max(f.Memory.Limit, 1), width-len(gauge))}}

	cells := [][2]string{
		{"ops/s", count(f.Rates.Operations)}, {"hit ratio", hitRatio}, {"gets/s", count(f.Rates.Gets)}, {"sets/s", count(f.Rates.Sets)},
		{"items", count(float64(f.Items))}, {"evicted/s", count(f.Rates.Evictions)}, {"in/s", size(f.Rates.BytesRead)}, {"out/s", size(f.Rates.BytesWritten)},
		{"clients", count(float64(f.Connections))}, {"connects/s", count(f.Rates.Connections)}, {"index", size(f.Memory.Index)}, {"buffers", size(f.Memory.Buffers)},
	}
	if tier := f.Flash; tier != nil {
		gauge := fmt.Sprintf("flash  %s of %s ", size(tier.Used), size(tier.Limit))
		lines = append(lines, line{text: gauge + bar(tier.Used/tier.Limit, width-len(gauge))})
		cells = append(cells, [][2]string{
			{"on flash", count(tier.Items)}, {"its hits/s", count(tier.Hits)}, {"wrote/s", size(tier.BytesWritten)}, {"I/O errors", count(tier.Errors)},
		}...)
	}
	lines = append(lines, line{text: fmt.Sprintf("latency %s median, %s slowest", shortTime(f.Latency.Median), shortTime(f.Latency.Slowest))})
	const cellWidth, gap = 17, 3
	columns := max((width+gap)/(cellWidth+gap), 1)
	for len(cells)%columns != 0 {
		columns--
	}
	for i, cell := range cells {
		if i%columns == 0 {
			lines = append(lines, line{})
		}
		lines[len(lines)-1].text += fmt.Sprintf("%s%*s%*s", cell[0], cellWidth-len(cell[0]), cell[1], gap, "")
	}
	return lines
}

func workerList(f *frame, width int) []string {
	list := []string{"WORKER CLIENTS   OPS/S   BUSY"}
	for i, w := range f.Workers {
		row := fmt.Sprintf("%-6d %7d %7s ", i, w.Connections, count(w.Operations))
		list = append(list, row+bar(w.Busy, width-len(row)))
	}
	return withNote(list, f.Notes.Workers)
}

func hotList(f *frame, width int) []string {
	list := []string{namedRow("HOT KEY", "REQ/S", "SHARE", width)}
	for _, hot := range f.HotKeys {
		list = append(list, namedRow(Text(hot.Key), count(hot.Requests), percent(hot.Share), width))
	}
	return withNote(list, f.Notes.HotKeys)
}

func prefixList(f *frame, width int) []string {
	list := []string{namedRow("PREFIX", "ITEMS", "SIZE", width)}
	for _, p := range f.Prefixes {
		list = append(list, namedRow(Text(p.Prefix), count(float64(p.Items)), size(float64(p.Bytes)), width))
	}
	return withNote(list, f.Notes.Prefixes)
}

// withNote puts a note under the heading, where it is never cut off.
func withNote(list []string, note string) []string {
	switch {
	case note != "":
		return append([]string{list[0], Text(note)}, list[1:]...)
	case len(list) == 1:
		return append(list, "none")
	}
	return list
}

func namedRow(name, first, second string, width int) string {
	figures := fmt.Sprintf(" %6s %8s", first, second)
	return fit(cutMiddle(name, width-len(figures)), width-len(figures)) + figures
}

// cutMiddle shortens text to at most width cells. Keys often share their start, and differ at their end.
func cutMiddle(text string, width int) string {
	total := uniseg.StringWidth(text)
	if total <= width {
		return text
	}
	head := (width - 1) / 2
	tail := width - 1 - head
	headEnd, tailStart, used := 0, len(text), 0
	for clusters := uniseg.NewGraphemes(text); clusters.Next(); used += clusters.Width() {
		start, end := clusters.Positions()
		if used+clusters.Width() <= head {
			headEnd = end
		} else if total-used <= tail {
			tailStart = start
			break
		}
	}
	return text[:headEnd] + "…" + text[tailStart:]
}

// fit pads or cuts text to exactly width cells.
func fit(text string, width int) string {
	if width <= 0 {
		return ""
	}
	text = strings.TrimRight(text, " ")
	if used := uniseg.StringWidth(text); used <= width {
		return text + strings.Repeat(" ", width-used)
	}
	end, used := 0, 0
	for clusters := uniseg.NewGraphemes(text); clusters.Next() && used+clusters.Width() < width; {
		_, end = clusters.Positions()
		used += clusters.Width()
	}
	return text[:end] + "…" + strings.Repeat(" ", width-used-1)
}

// bar is a percentage, followed by a gauge if there is room.
func bar(ratio float64, width int) string {
	text := fmt.Sprintf("%6s", percent(ratio))
	cells := width - len(text) - len(" []")
	if cells < 4 {
		return text
	}
	filled := int(math.Round(min(max(ratio, 0), 1) * float64(cells)))
	return text + " [" + strings.Repeat("|", filled) + strings.Repeat(" ", cells-filled) + "]"
}

func percent(ratio float64) string { return fmt.Sprintf("%.1f%%", 100*ratio) }

func count(n float64) string { return scaled(n, 1000, "", "k", "M", "G", "T") }

func size(n float64) string { return scaled(n, 1024, " B", " KiB", " MiB", " GiB", " TiB") }

func shortTime(seconds float64) string { return scaled(seconds*1e6, 1000, " µs", " ms", " s") }

// scaled writes at most three digits and a unit.
func scaled(n, step float64, units ...string) string {
	unit := 0
	for ; n >= 999.5 && unit < len(units)-1; unit++ {
		n /= step
	}
	if n >= 99.95 || unit == 0 && (n >= 9.95 || n == math.Trunc(n)) {
		return fmt.Sprintf("%.0f%s", n, units[unit])
	}
	return fmt.Sprintf("%.1f%s", n, units[unit])
}

func uptime(seconds int64) string {
	const day = 24 * 60 * 60
	if seconds >= day {
		return fmt.Sprintf("%dd%dh", seconds/day, seconds%day/3600)
	}
	return (time.Duration(seconds) * time.Second).String()
}
