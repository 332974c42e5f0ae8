package ctl

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/quiver-cache/quiver/internal/snapshot"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// ErrIncomplete ends a transfer that has run to its end and written its result, but may have lost items.
var ErrIncomplete = errors.New("the copy may be incomplete")

// Transfer moves a server's contents. Its bar goes to Progress, if that is a terminal,
// and so do the warnings of a dump that takes up Out.
type Transfer struct {
	// Options reach the other members, if a target is in a cluster.
	Options  *Options
	Out      Output
	Progress *os.File
	// AddOnly makes a restore leave alone the keys that the target has.
	AddOnly bool
	// CrawlerWait is how long a memcached may be too busy to list its keys.
	CrawlerWait time.Duration
}

// Restored is what a server, or all members of a cluster, made of a stream.
type Restored struct {
	Items   uint64 `json:"items"`
	Expired uint64 `json:"expired"`
	Refused uint64 `json:"refused"`
	// Evicted counts the server's evictions during the transfer, of old items and new alike.
	Evicted uint64 `json:"evicted"`
	// Kept counts the keys that an add-only restore found in the target.
	Kept uint64 `json:"kept"`
	Skipped
	Rechecked
	Scope
}

// lossError returns an [ErrIncomplete] unless the target has all that the source had.
func (r Restored) lossError() error {
	var losses []string
	note := func(count uint64, fate string) {
		if count > 0 {
			losses = append(losses, fmt.Sprintf("%d %s", count, fate))
		}
	}
	note(r.Refused, "refused")
	note(r.Evicted, "evicted")
	note(r.Unreadable, "unreadable")
	note(r.Outdated, "out of date")
	if losses == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrIncomplete, strings.Join(losses, ", "))
}

// Scope says whether a source was only a part of its cluster.
type Scope struct {
	// OneNode says that other members own keys, which were not copied.
	OneNode bool `json:"one_node"`
}

func (s Scope) rows() [][]string {
	if !s.OneNode {
		return nil
	}
	return [][]string{{"warning", oneNodeWarning}}
}

const oneNodeWarning = "the source is one node of a cluster, and only its own keys were copied; repeat this for each member"

// DumpToFile replaces the file only by a whole dump. The path "-" is Out.
func (t Transfer) DumpToFile(ctx context.Context, source *textconn.Conn, path string) error {
	if path == "-" {
		if isTerminal(t.Out.Writer) {
			return errors.New("a dump is not text; name a file, or redirect the output")
		}
		r, err := t.dump(ctx, source, t.Out)
		if err != nil {
			return err
		}
		if r.OneNode {
			_, _ = fmt.Fprintln(t.Progress, "warning:", oneNodeWarning)
		}
		return r.lossError()
	}
	file, err := snapshot.Replace(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	r, err := t.dump(ctx, source, file)
	if err == nil {
		err = file.Commit()
	}
	if err != nil {
		return err
	}
	result := struct {
		File  string `json:"file"`
		Items uint64 `json:"items"`
		Skipped
		Scope
	}{path, r.Items, r.Skipped, r.Scope}
	rows := slices.Concat([][]string{countRow("items", r.Items), {"file", path}}, r.Skipped.rows(), r.Scope.rows())
	return cmp.Or(t.Out.Result(result, rows...), r.lossError())
}

func countRow(name string, n uint64) []string { return []string{name, strconv.FormatUint(n, 10)} }

func (t Transfer) dump(ctx context.Context, source *textconn.Conn, dst io.Writer) (r Restored, err error) {
	s, err := t.openServer(ctx, source, t.Options, func() (time.Time, error) { return time.Now(), nil })
	if err != nil {
		return r, err
	}
	if s.memcached != nil {
		defer s.memcached.close()
	}
	r.Scope = s.scope
	r.Items, err = t.relay("dumping", dst, s, s.name)
	if s.memcached != nil {
		r.Skipped = s.memcached.stop()
	}
	return r, err
}

// stream is a record stream from a file or a server.
type stream struct {
	io.Reader
	name  string
	scope Scope
	// memcached is nil for any other source. The stream's reader must close it.
	memcached *memcachedReader
}

// openServer starts reading a Quiver or a memcached. Options are those that reached it.
// A memcached's lifetimes become times on the clock, which is that of whoever will store them.
func (t Transfer) openServer(ctx context.Context, source *textconn.Conn, o *Options, clock func() (time.Time, error)) (stream, error) {
	stats, err := source.Stats()
	if err != nil {
		return stream{}, fmt.Errorf("%s: %w", source.Addr, err)
	}
	if stats.Get("quiver_version") == "" {
		return t.openMemcached(ctx, source, o, uint64(max(stats.Number("curr_items"), 0)), clock)
	}
	return stream{Reader: source, name: "the dump of " + source.Addr, scope: Scope{OneNode: ownershipIn(stats).isPart()}}, beginTransfer(source, "dump")
}

// serverTime reads a server's clock.
func serverTime(c *textconn.Conn) (time.Time, error) {
	stats, err := c.Stats()
	if err == nil && stats.Number("time") <= 0 {
		err = errors.New("its stats do not give the time")
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("%s: %w", c.Addr, err)
	}
	return time.Unix(int64(stats.Number("time")), 0), nil
}

// Copy stores one server's items in another. From are the options that reached the source.
func (t Transfer) Copy(ctx context.Context, source *textconn.Conn, from *Options, target *textconn.Conn) error {
	// The source may refuse, and then the target need never hear of it.
	s, err := t.openServer(ctx, source, from, func() (time.Time, error) { return serverTime(target) })
	if err != nil {
		return err
	}
	if s.memcached != nil {
		defer s.memcached.close()
	}
	return t.restore(ctx, target, s)
}

// RestoreFromFile sends a dump or a snapshot. The path "-" is stdin. A regular
// file is checked first, so that a damaged one changes nothing.
func (t Transfer) RestoreFromFile(ctx context.Context, target *textconn.Conn, path string, stdin *os.File) (err error) {
	file := stdin
	if path == "-" {
		path = "the standard input"
		if isTerminal(stdin) {
			return errors.New("a dump is not text; name a file, or redirect the input")
		}
	} else {
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
	}
	if start, err := file.Seek(0, io.SeekCurrent); err == nil {
		progress, done := t.bar("checking")
		err := snapshot.Verify(bufio.NewReader(file), progress)
		done()
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	return t.restore(ctx, target, stream{Reader: bufio.NewReader(file), name: path})
}

func (t Transfer) restore(ctx context.Context, target *textconn.Conn, source stream) error {
	owners, hangUp, err := t.owners(ctx, target)
	if err != nil {
		return err
	}
	defer hangUp()
	r, err := t.send(owners, source, source.name)
	if err != nil {
		return err
	}
	r.Scope = source.scope
	warnings := r.Scope.rows()
	if source.memcached != nil {
		r.Skipped = source.memcached.stop()
		if r.Rechecked, err = t.recheck(source.memcached, owners[0].Conn); err != nil {
			return fmt.Errorf("%d items were stored, but some may be out of date, since checking them again failed: %w", r.Items, err)
		}
	}
	if r.Outdated > 0 {
		warnings = append(warnings, []string{"warning", fmt.Sprintf(
			"%d items changed in the source, and may be out of date in the target, where no text command can name their keys", r.Outdated)})
	}
	for _, o := range owners {
		after, err := o.Stats()
		if err != nil {
			return fmt.Errorf("%d items were stored, but %s did not say whether it evicted any: %w", r.Items, o.Addr, err)
		}
		if !o.sameOwnership(after) {
			return errors.New("the cluster's members changed during the restore, so some items may be missing; run it again")
		}
		evicted := uint64(after.Number("evictions"))
		if earlier := uint64(o.before.Number("evictions")); earlier <= evicted { // Otherwise the stats were reset meanwhile.
			evicted -= earlier
		}
		r.Evicted += evicted
		if evicted > 0 {
			warnings = append(warnings, []string{"warning", fmt.Sprintf(
				"%s was full and evicted %d items during the transfer, so the copy may be incomplete; it now holds %.0f items",
				o.Addr, evicted, after.Number("curr_items"))})
		}
	}
	if t.AddOnly && r.Evicted > 0 {
		warnings = append(warnings, []string{"warning", "if a client's value was among those evicted, the source's older one may have taken its place"})
	}
	if r.Refused > 0 {
		warnings = append(warnings, []string{"warning", fmt.Sprintf(
			"%d items were refused; the usual causes are -I, a full -M or -g, and the Arcus dialect's rule for prefixes", r.Refused)})
	}
	rows := [][]string{countRow("items", r.Items), countRow("expired", r.Expired), countRow("refused", r.Refused), countRow("evicted", r.Evicted)}
	if t.AddOnly {
		rows = append(rows, countRow("kept", r.Kept))
	}
	if source.memcached != nil {
		rows = append(rows, countRow("changed", r.Changed))
	}
	return cmp.Or(t.Out.Result(r, slices.Concat(rows, r.Skipped.rows(), warnings)...), r.lossError())
}

// send streams source to all the owners, and adds up their counts.
func (t Transfer) send(owners []owner, source io.Reader, name string) (r Restored, err error) {
	var own Restored
	action, format, counts := "restore", "RESTORED %d %d %d", []any{&own.Items, &own.Expired, &own.Refused}
	if t.AddOnly {
		action, format, counts = "add", format+" %d", append(counts, &own.Kept)
	}
	var writers []io.Writer
	for _, o := range owners {
		if err := beginTransfer(o.Conn, action); err != nil {
			return r, err
		}
		writers = append(writers, restoreWriter{o.Conn})
	}
	items, err := t.relay("restoring", io.MultiWriter(writers...), source, name)
	if err != nil {
		target := owners[0].Addr
		if len(owners) > 1 {
			target = "the cluster"
		}
		return r, fmt.Errorf("%w; %s keeps those that it has stored, which may be fewer", err, target)
	}
	for _, o := range owners {
		reply, err := o.Line()
		if err != nil {
			return r, err
		}
		if _, err := fmt.Sscanf(reply, format, counts...); err != nil {
			return r, fmt.Errorf("%s: %w", o.Addr, &textconn.ReplyError{Reply: reply})
		}
		r.Items, r.Expired, r.Kept = r.Items+own.Items, r.Expired+own.Expired, r.Kept+own.Kept
	}
	r.Refused = items - min(r.Items+r.Expired+r.Kept, items) // Each owner counts the others' keys as refused.
	return r, nil
}

// restoreWriter explains a failed write by the reason that the server gave before it closed.
type restoreWriter struct{ *textconn.Conn }

func (w restoreWriter) Write(b []byte) (int, error) {
	n, err := w.Conn.Write(b)
	if err != nil {
		if reply, unanswered := w.Line(); unanswered == nil {
			err = &textconn.ReplyError{Reply: reply}
		}
		err = fmt.Errorf("%s: %w", w.Addr, err)
	}
	return n, err
}

func beginTransfer(c *textconn.Conn, action string) error {
	err := c.Expect("snapshot "+action, "OK")
	if refusal, ok := errors.AsType[*textconn.ReplyError](err); ok && strings.HasPrefix(refusal.Reply, "ERROR") {
		return fmt.Errorf("%s does not know \"snapshot %s\", so it may not be Quiver: %w", c.Addr, action, err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.Addr, err)
	}
	return nil
}

func (t Transfer) relay(doing string, dst io.Writer, source io.Reader, name string) (uint64, error) {
	progress, done := t.bar(doing)
	defer done()
	items, err := snapshot.Relay(dst, source, progress)
	if err != nil {
		return items, fmt.Errorf("%s, after reading %d items: %w", name, items, err)
	}
	return items, nil
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && file != nil && term.IsTerminal(int(file.Fd()))
}

func (t Transfer) bar(doing string) (progress func(items, of uint64), done func()) {
	if !isTerminal(t.Progress) {
		return func(uint64, uint64) {}, func() {}
	}
	bar := progressbar.NewOptions64(1, progressbar.OptionSetWriter(t.Progress), progressbar.OptionSetDescription(doing),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	progress = func(items, of uint64) {
		// The total is an estimate, and a bar that reaches its total stops for good.
		if total := int64(max(min(of, 1<<62), items+1)); total != bar.GetMax64() {
			bar.ChangeMax64(total)
		}
		_ = bar.Set64(int64(items))
	}
	return progress, func() { _ = bar.Finish() }
}
