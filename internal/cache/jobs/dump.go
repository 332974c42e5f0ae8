package jobs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

// AllPrefixes is the prefix of a dump that has every key.
const AllPrefixes = "<all>"

// DumpStatus describes a dump of keys. Prefix and Path are as the client gave them.
type DumpStatus struct {
	Prefix, Path string
	Dumped       int64
}

// StartDump creates a file and starts listing the keys of a prefix in it. It
// waits for the disk.
func (r *Runner) StartDump(prefix, path string) error {
	if r.dir == "" {
		return ErrNoDirectory
	}
	j := &r.dump
	ctx, err := j.begin(r, DumpStatus{Prefix: prefix, Path: path})
	if err != nil {
		return err
	}
	file, err := r.create(path, dumpStart)
	if err != nil {
		j.end(r, err)
		return err
	}
	j.background(r, "dump", func() error {
		out := bufio.NewWriterSize(file, 64<<10)
		return errors.Join(r.writeDump(ctx, prefix, out), out.Flush(), file.Close())
	})
	return nil
}

// writeDump ends with a summary only if the list is complete.
func (r *Runner) writeDump(ctx context.Context, prefix string, out io.Writer) error {
	const itemsPerSlice = 64
	began := r.clock()
	now, wanted := engine.Time(began.Unix()), string(keytext.ParsePrefix([]byte(prefix)))
	var lines []byte
	var dumped int64
	err := r.dump.sweep(ctx, r.engine, itemsPerSlice, func(item *engine.Item) {
		if prefix == AllPrefixes || string(engine.PrefixOf(item.Key)) == wanted {
			lines = keytext.AppendWord(append(lines, keytext.TypeLetters[item.Type], ' '), item.Key)
			lines = append(strconv.AppendInt(append(lines, ' '), keytext.Lifetime(item.Expiry, now), 10), '\n')
			dumped++
		}
	}, func(int) error {
		_, err := out.Write(lines)
		lines, now = lines[:0], engine.Time(r.clock().Unix())
		r.dump.update(func(s *DumpStatus) { s.Dumped = dumped })
		return err
	})
	if err == nil {
		_, err = fmt.Fprintf(out, "DUMP SUMMARY: { prefix=%s, count=%d, elapsed=%d }\n",
			keytext.Word([]byte(prefix)), dumped, int64(r.clock().Sub(began).Seconds()))
	}
	return err
}

// StopDump ends a dump that is running, and waits until its file is closed.
func (r *Runner) StopDump() { r.dump.stop() }

// Dump describes the latest dump.
func (r *Runner) Dump() (Run, DumpStatus) { return r.dump.read() }
