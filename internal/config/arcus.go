package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/quiver-cache/quiver/engine"
)

const maxEngineFileBytes = 64 * kib

// engineOptions are the keys of Arcus's -e. They are filled in by init because
// config_file refers back to the table.
var engineOptions []*option

func init() {
	engineOptions = []*option{
		{name: "config_file", arg: "PATH", help: "Read more settings from this file, one to a line; a # at the start or after a space begins a comment.",
			set: applyEngineFile},
		{name: "cache_size", arg: "SIZE", help: "As -m, in bytes.", set: into(size(1, minMemoryBytes, maxMemoryBytes), storeMemory)},
		{name: "sticky_limit", arg: "SIZE", help: "As -g, in bytes.", set: into(size(1, 0, maxMemoryBytes), storeSticky)},
		{name: "item_size_max", arg: "SIZE", help: "As -I.", set: setItemSize},
		{name: "eviction", arg: "BOOL", help: "False is -M.", set: into(boolean, func(p *parser, on bool) { p.Config.NoEviction = !on })},
		{name: "use_cas", arg: "BOOL", help: "False is -C.", set: into(boolean, func(p *parser, on bool) { p.Config.NoCAS = !on })},
		collectionLimit("max_list_size", "list", engine.List),
		collectionLimit("max_set_size", "set", engine.Set),
		collectionLimit("max_map_size", "map", engine.Map),
		collectionLimit("max_btree_size", "b+tree", engine.BTree),
		{name: "max_element_bytes", arg: "SIZE", help: "Largest element with its CRLF, from 1k to 32k. Default: 16k.",
			set: into(size(1, kib, 32*kib), func(p *parser, n int64) { p.Config.Limits.MaxElementBytes = int(n) - len("\r\n") })},
		{name: "prefix_delimiter", arg: "CHAR", help: "Only a colon is accepted.", set: only(character, ':', "Quiver's prefixes end at a colon")},
		{name: "use_persistence", arg: "BOOL", help: "Only false is accepted.", set: only(boolean, false, "Quiver keeps no command log")},

		{name: "verbose"}, {name: "preallocate"}, {name: "factor"}, {name: "chunk_size"}, {name: "num_threads"},
		{name: "scrub_count"}, {name: "data_path"}, {name: "logs_path"}, {name: "async_logging"}, {name: "chkpt_*"},
		{name: "ignore_vbucket"}, {name: "vb0"},
	}
}

func collectionLimit(name, noun string, kind engine.Type) *option {
	return &option{
		name: name, arg: "N",
		help: "Most elements in a " + noun + ", from 10000 to 1000000; 100k also works. Default: 50000.",
		set:  into(count(10_000, 1_000_000), func(p *parser, n int) { p.Config.Limits.MaxElements[kind] = n }),
	}
}

// only accepts the one value that describes what Quiver does anyway.
func only[T comparable](read func(string) (T, error), allowed T, reason string) setter {
	return func(_ *parser, text string) error {
		value, err := read(text)
		if err == nil && value != allowed {
			return fmt.Errorf("%q is refused: %s", text, reason)
		}
		return err
	}
}

// applyEngineSettings runs after every other flag, since -e outranks them in Arcus.
func (p *parser) applyEngineSettings() error {
	for _, list := range p.engineSettings {
		if err := p.applyEngineList(list); err != nil {
			return fmt.Errorf("%s: %w", find(flags, "engine-config").labelIn(p.Config.Dialect), err)
		}
	}
	return nil
}

func (p *parser) applyEngineList(list string) error {
	for pair := range strings.SplitSeq(list, ";") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		key, value, _ := strings.Cut(pair, "=")
		key = strings.TrimSpace(key)
		o := find(engineOptions, key)
		if o == nil {
			return fmt.Errorf("%w %q; see --help", ErrUnknownOption, key)
		}
		if err := p.apply(setting{o, key, value}); err != nil {
			return err
		}
	}
	return nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// comment also matches after a value, where Arcus stops reading a number.
var comment = regexp.MustCompile(`(^|\s)#.*`)

func applyEngineFile(p *parser, path string) error {
	if p.inEngineFile {
		return errors.New("one file cannot name another")
	}
	content, err := p.readFile(path)
	if err != nil {
		return err
	}
	p.inEngineFile = true
	defer func() { p.inEngineFile = false }()
	for i, line := range strings.Split(lineEnds.Replace(strings.TrimPrefix(content, "\ufeff")), "\n") {
		if err := p.applyEngineList(comment.ReplaceAllString(line, "")); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, i+1, err)
		}
	}
	return nil
}

func readEngineFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxEngineFileBytes+1))
	switch {
	case len(content) > maxEngineFileBytes:
		return "", fmt.Errorf("%s is larger than %d bytes", path, maxEngineFileBytes)
	case strings.Contains(string(content), "\x00"):
		return "", fmt.Errorf("%s is UTF-16 or not text at all; save it as UTF-8", path)
	}
	return string(content), err
}
