package config

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/quiver-cache/quiver/engine/engines"
)

const minFlashBytes, maxFlashBytes = 8 * mib, 128 * tib

// Flash is the settings of the flash tier, which is off without a file.
type Flash struct {
	Files []FlashFile
	// MinBytes is the length of the shortest key and value that move.
	MinBytes int
	// IdleSeconds, unless negative, moves values that are unused for so long even while memory is free.
	IdleSeconds int64
	// One read in RestoreRate may bring its value back to memory, and none if that is 0.
	RestoreRate int
	// CompactPercent is how full a region may be to be rewritten.
	CompactPercent int
	// DailyBytes bounds the writes of a day, unless it is 0.
	DailyBytes int64
}

// FlashFile is one of its files. With Overwrite it may have anybody's data.
type FlashFile struct {
	Path      string
	Bytes     int64
	Overwrite bool
}

var flashFlags = []*option{
	{name: "flash", arg: "FILE:SIZE", help: "Keep cold values in this file on an SSD, such as /data/quiver.flash:100g; may be repeated.",
		set: into(flashFile, addFlashFile)},
	{name: "flash-write-limit", arg: "SIZE", help: "Most bytes written to flash in a day, in MiB unless a unit is given. Default: 0, no limit.",
		set: into(size(mib, 0, 1024*tib), func(p *parser, n int64) { p.Config.Flash.DailyBytes = n })},
}

var flashOptions = []*option{
	{name: "ext_path", arg: "FILE:SIZE", help: "The same as --flash, but a file that has other data is overwritten.", set: addExternalPath},
	{name: "ext_item_size", arg: "BYTES", help: "The shortest key and value, together, that move to flash. Default: 128.",
		set: into(between(0, math.MaxInt32), func(p *parser, n int) { p.Config.Flash.MinBytes = n })},
	{name: "ext_item_age", arg: "SECONDS", help: "Move values that are unused for this long even while memory is free. Default: never.",
		set: into(between(0, math.MaxUint32), storeIdleSeconds)},
	{name: "ext_recache_rate", arg: "N", help: "One read in N brings back to memory a value that has been read before; 0 brings none back. Default: 256.",
		set: into(between(0, math.MaxUint32), func(p *parser, n int) { p.Config.Flash.RestoreRate = n })},
	{name: "ext_max_frag", arg: "FRACTION", help: "Rewrite a region of flash that is less full than this, up to 0.95, rather than evict. Default: 0.8.",
		set: into(fraction, func(p *parser, f float64) { p.Config.Flash.CompactPercent = min(int(math.Round(f*100)), 95) })},
	{name: "ext_*"},
}

func addFlashFile(p *parser, file FlashFile) {
	p.Config.Flash.Files = append(p.Config.Flash.Files, file)
}

func flashFile(text string) (file FlashFile, err error) {
	colon := strings.LastIndexByte(text, ':')
	if colon <= 0 {
		return file, fmt.Errorf("want FILE:SIZE, such as /data/quiver.flash:100g, not %q", text)
	}
	file.Path = text[:colon]
	file.Bytes, err = size(mib, minFlashBytes, maxFlashBytes)(text[colon+1:])
	return file, err
}

var externalPath = regexp.MustCompile(`^([^:]+:[0-9]+[mgtMGT])(:(default|compact|chunked|lowttl|coldcompact|old))?$`)

// addExternalPath takes no more than memcached does, since it overwrites what it is given.
func addExternalPath(p *parser, text string) error {
	parts := externalPath.FindStringSubmatch(text)
	if parts == nil {
		return fmt.Errorf("want FILE:SIZE with one of the units m, g and t, such as /data/file:100G, not %q", text)
	}
	if parts[2] != "" {
		p.ignore("the bucket of ext_path")
	}
	file, err := flashFile(parts[1])
	if err == nil {
		file.Overwrite = true
		addFlashFile(p, file)
	}
	return err
}

func storeIdleSeconds(p *parser, seconds int) {
	if seconds == math.MaxUint32 { // This is how memcached says never.
		seconds = -1
	}
	p.Config.Flash.IdleSeconds = int64(seconds)
}

func fraction(text string) (float64, error) {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(f) || f < 0 || f > 1 {
		return 0, fmt.Errorf("want a fraction from 0 to 1, not %q", text)
	}
	return f, nil
}

func (p *parser) finishFlash() error {
	c := &p.Config
	switch {
	case len(c.Flash.Files) == 0 && c.Flash.DailyBytes != 0:
		return errors.New("--flash-write-limit needs --flash")
	case len(c.Flash.Files) > 0 && !engines.ByName[c.Engine].Tiered:
		return fmt.Errorf("the engine %s cannot keep values on flash", c.Engine)
	}
	for _, file := range c.Flash.Files {
		if c.SnapshotFile != "" && filepath.Clean(file.Path) == filepath.Clean(c.SnapshotFile) {
			return fmt.Errorf("%q cannot be both the snapshot and a file of flash", file.Path)
		}
	}
	return nil
}
