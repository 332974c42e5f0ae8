package report

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

const prefixesPerStep = 16

var (
	errTooManyPrefixes = errors.New("invalid: too many prefixes")
	errNoDetail        = errors.New("detailed stats disabled")
)

// prefixTable is one of the two things that are kept by prefix.
type prefixTable struct {
	// scan visits a few prefixes and returns the next cursor, from 0 back to 0.
	scan func(r *Report, cursor uint64, visit func(prefix []byte)) uint64
	// describe returns the rest of a prefix's line, if it is known.
	describe func(r *Report, prefix []byte) (string, bool)
}

var (
	itemTable      = prefixTable{(*Report).scanItems, (*Report).describeItems}
	operationTable = prefixTable{(*Report).scanOperations, describeOperations(stats.NoColumn)}
	memcachedTable = prefixTable{(*Report).scanOperations, describeOperations(stats.ColumnDeletes + 1)}
)

func (r *Report) prefixes(args [][]byte) error {
	if len(args) > 0 {
		return errors.New("usage: stats prefixes")
	}
	r.listWithinLimit(itemTable)
	return nil
}

func (r *Report) prefixList(args [][]byte) error {
	if len(args) == 0 {
		return errors.New("subcommand(item|operation) is required")
	}
	table, names := itemTable, args[1:]
	switch string(args[0]) {
	case "item":
	case "operation":
		table = operationTable
		if r.source.Config.ForbidDetail {
			return errNoDetail
		}
	default:
		return ErrMalformed
	}
	switch {
	case len(names) == 0:
		r.listWithinLimit(table)
	case int64(len(names)) > min(r.source.MaxPrefixes.Load(), maxNamedPrefixes):
		return errTooManyPrefixes
	}
	for _, name := range names {
		r.addPrefix(table, keytext.ParsePrefix(name))
	}
	return nil
}

// maxNamedPrefixes is below the number of words that the text codec keeps of a line.
const maxNamedPrefixes = 120

func (r *Report) detail(args [][]byte) error {
	switch action := string(bytes.Join(args, []byte(" "))); {
	case r.source.Config.ForbidDetail:
		return errNoDetail
	case action == "dump" && r.session.Dialect.Rules.FullDetail:
		r.listWithinLimit(operationTable)
	case action == "dump":
		r.list(memcachedTable)
	case action != "on" && action != "off":
		return errors.New("usage: stats detail on|off|dump")
	case r.cache.Role != auth.Full:
		return ErrDenied
	default:
		r.source.Hub.Events.Switch(events.PrefixUse, action == "on")
		r.Ack = "OK"
	}
	return nil
}

// listWithinLimit counts before it lists, since a refusal cannot follow a line.
func (r *Report) listWithinLimit(table prefixTable) {
	var cursor uint64
	room := r.source.MaxPrefixes.Load()
	r.more = func() protocol.Step {
		cursor = table.scan(r, cursor, func([]byte) { room-- })
		switch {
		case room < 0:
			r.more, r.err = nil, errTooManyPrefixes
		case cursor == 0:
			r.list(table)
		}
		return protocol.Next
	}
}

func (r *Report) list(table prefixTable) {
	var cursor uint64
	r.more = func() protocol.Step {
		cursor = table.scan(r, cursor, func(prefix []byte) { r.addPrefix(table, prefix) })
		if cursor == 0 {
			r.more = nil
		}
		return protocol.Next
	}
}

func (r *Report) addPrefix(table prefixTable, prefix []byte) {
	r.Label = "PREFIX"
	if text, known := table.describe(r, prefix); known {
		r.add(keytext.PrefixName(prefix), text)
	}
}

func (r *Report) scanItems(cursor uint64, visit func([]byte)) uint64 {
	return r.cache.ScanPrefixes(cursor, prefixesPerStep, func(prefix []byte, _ engine.PrefixStats) { visit(prefix) })
}

func (r *Report) describeItems(prefix []byte) (string, bool) {
	p, known := r.cache.Prefix(prefix)
	items, size := PrefixTotals(&p)
	return fmt.Sprintf("itm %d kitm %d litm %d sitm %d mitm %d bitm %d tsz %d ktsz %d ltsz %d stsz %d mtsz %d btsz %d time %s",
		items, p.Items[engine.KV], p.Items[engine.List], p.Items[engine.Set], p.Items[engine.Map], p.Items[engine.BTree],
		size, p.Bytes[engine.KV], p.Bytes[engine.List], p.Bytes[engine.Set], p.Bytes[engine.Map], p.Bytes[engine.BTree],
		LocalTime(p.Created)), known
}

// PrefixTotals adds a prefix's figures up over the types.
func PrefixTotals(p *engine.PrefixStats) (items, size int64) {
	for t := range engine.Types {
		items, size = items+p.Items[t], size+p.Bytes[t]
	}
	return items, size
}

// LocalTime spells a time as Arcus's listings of prefixes do.
func LocalTime(t engine.Time) string { return time.Unix(int64(t), 0).Format("20060102150405") }

func (r *Report) scanOperations(shard uint64, visit func([]byte)) uint64 {
	for _, prefix := range r.source.Hub.Detail.Prefixes(int(shard)) {
		visit([]byte(prefix))
	}
	return (shard + 1) % stats.DetailShards
}

func describeOperations(columns stats.Column) func(*Report, []byte) (string, bool) {
	return func(r *Report, prefix []byte) (string, bool) {
		row, known := r.source.Hub.Detail.Row(prefix)
		var text []byte
		for column, count := range row[:columns] {
			text = append(append(append(text, ' '), stats.ColumnNames[column]...), ' ')
			text = strconv.AppendUint(text, count, 10)
		}
		return string(text[1:]), known
	}
}
