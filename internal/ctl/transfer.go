package ctl

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/quiver-cache/quiver/internal/snapshot"
)

// Transfer moves a server's contents. Its bar goes to Progress, if that is a terminal.
type Transfer struct {
	Out      Output
	Progress *os.File
}

// Restored is what a server made of a stream.
type Restored struct {
	Items   uint64 `json:"items"`
	Expired uint64 `json:"expired"`
	Refused uint64 `json:"refused"`
}

// DumpToFile replaces the file only by a whole dump. The path "-" is Out.
func (t Transfer) DumpToFile(source *Conn, path string) error {
	if path == "-" {
		if isTerminal(t.Out.Writer) {
			return errors.New("a dump is not text; name a file, or redirect the output")
		}
		_, err := t.dump(source, t.Out)
		return err
	}
	file, err := snapshot.Replace(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	items, err := t.dump(source, file)
	if err == nil {
		err = file.Commit()
	}
	if err != nil {
		return err
	}
	return t.Out.Result(map[string]any{"items": items, "file": path}, []string{"items", fmt.Sprint(items)}, []string{"file", path})
}

func (t Transfer) dump(source *Conn, dst io.Writer) (items uint64, err error) {
	if err := beginTransfer(source, "dump"); err != nil {
		return 0, err
	}
	return t.relay("dumping", dst, source, "the dump of "+source.Server)
}

// Copy pours one server into another.
func (t Transfer) Copy(source, target *Conn) error {
	// The source may refuse, and then the target need never hear of it.
	if err := beginTransfer(source, "dump"); err != nil {
		return err
	}
	return t.restore(target, source, "the dump of "+source.Server)
}

// RestoreFromFile sends a dump or a snapshot. The path "-" is stdin. A regular
// file is checked first, so that a damaged one changes nothing.
func (t Transfer) RestoreFromFile(target *Conn, path string, stdin *os.File) (err error) {
	file := stdin
	if path == "-" {
		if path = "the standard input"; isTerminal(stdin) {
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
		if done(); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	return t.restore(target, bufio.NewReader(file), path)
}

func (t Transfer) restore(target *Conn, source io.Reader, name string) error {
	if err := beginTransfer(target, "restore"); err != nil {
		return err
	}
	if _, err := t.relay("restoring", restoreWriter{target}, source, name); err != nil {
		return fmt.Errorf("%w; %s keeps the items that it has received", err, target.Server)
	}
	reply, err := target.Line()
	if err != nil {
		return err
	}
	var r Restored
	if _, err := fmt.Sscanf(reply, "RESTORED %d %d %d", &r.Items, &r.Expired, &r.Refused); err != nil {
		return fmt.Errorf("%s: %w", target.Server, &ReplyError{reply})
	}
	row := func(name string, n uint64) []string { return []string{name, strconv.FormatUint(n, 10)} }
	return t.Out.Result(r, row("items", r.Items), row("expired", r.Expired), row("refused", r.Refused))
}

// restoreWriter explains a failed write by the reason that the server gave before it closed.
type restoreWriter struct{ *Conn }

func (w restoreWriter) Write(b []byte) (int, error) {
	n, err := w.Conn.Write(b)
	if err != nil {
		if reply, unanswered := w.Line(); unanswered == nil {
			err = &ReplyError{reply}
		}
	}
	return n, err
}

func beginTransfer(c *Conn, action string) error {
	err := c.Expect("snapshot "+action, "OK")
	if refusal, ok := errors.AsType[*ReplyError](err); ok && strings.HasPrefix(refusal.Reply, "ERROR") {
		return fmt.Errorf("%s cannot %s, so it may not be Quiver: %w", c.Server, action, err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.Server, err)
	}
	return nil
}

func (t Transfer) relay(doing string, dst io.Writer, source io.Reader, name string) (uint64, error) {
	progress, done := t.bar(doing)
	defer done()
	items, err := snapshot.Relay(dst, source, progress)
	if err != nil {
		return items, fmt.Errorf("%s, after %d items: %w", name, items, err)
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
