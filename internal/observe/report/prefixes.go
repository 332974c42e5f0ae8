package report

import (
	"bytes"
	"errors"
	"fmt"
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

// prefixTable is one of the two things that are kept by prefix. Its functions
// pass visit each known prefix with the rest of its line.
type prefixTable struct {
	// scan visits a few prefixes and returns the next cursor, from 0 back to 0.
	scan   func(r *Report, cursor uint64, visit prefixVisitor) uint64
	lookUp func(r *Report, prefix []byte, visit prefixVisitor)
}

type prefixVisitor func(prefix []byte, text string)

var (
	itemTable      = prefixTable{(*Report).scanItems, (*Report).lookUpItems}
	operationTable = operationsUpTo(stats.NoColumn)
	memcachedTable = operationsUpTo(stats.ColumnDeletes + 1)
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
	default:
		r.listNamed(table, names)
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
		cursor = table.scan(r, cursor, func([]byte, string) { room-- })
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
		cursor = table.scan(r, cursor, r.addPrefix)
		if cursor == 0 {
			r.more = nil
		}
		return protocol.Next
	}
}

// listNamed looks up one prefix in a step, since that may visit every shard.
func (r *Report) listNamed(table prefixTable, names [][]byte) {
	var prefixes [][]byte
	for _, name := range names {
		prefixes = append(prefixes, bytes.Clone(keytext.ParsePrefix(name)))
	}
	r.more = func() protocol.Step {
		table.lookUp(r, prefixes[0], r.addPrefix)
		prefixes = prefixes[1:]
		if len(prefixes) == 0 {
			r.more = nil
		}
		return protocol.Next
	}
}

func (r *Report) addPrefix(prefix []byte, text string) {
	r.Label = "PREFIX"
	r.add(keytext.PrefixName(prefix), text)
}

func (r *Report) scanItems(cursor uint64, visit prefixVisitor) uint64 {
	return r.cache.ScanPrefixes(cursor, prefixesPerStep, func(prefix []byte, p engine.PrefixStats) { visit(prefix, describeItems(&p)) })
}

func (r *Report) lookUpItems(prefix []byte, visit prefixVisitor) {
	if p, known := r.cache.Prefix(prefix); known {
		visit(prefix, describeItems(&p))
	}
}

func describeItems(p *engine.PrefixStats) string {
	items, size := PrefixTotals(p)
	return fmt.Sprintf("itm %d kitm %d litm %d sitm %d mitm %d bitm %d tsz %d ktsz %d ltsz %d stsz %d mtsz %d btsz %d time %s",
		items, p.Items[engine.KV], p.Items[engine.List], p.Items[engine.Set], p.Items[engine.Map], p.Items[engine.BTree],
		size, p.Bytes[engine.KV], p.Bytes[engine.List], p.Bytes[engine.Set], p.Bytes[engine.Map], p.Bytes[engine.BTree],
		LocalTime(p.Created))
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

func operationsUpTo(columns stats.Column) prefixTable {
	lookUp := func(r *Report, prefix []byte, visit prefixVisitor) {
		r.cache.Charge(1)
		if row, known := r.source.Hub.Detail.Row(prefix); known {
			var text []byte
			for column, count := range row[:columns] {
				text = fmt.Appendf(text, " %s %d", stats.ColumnNames[column], count)
			}
			visit(prefix, string(text[1:]))
		}
	}
	scan := func(r *Report, shard uint64, visit prefixVisitor) uint64 {
		for _, prefix := range r.source.Hub.Detail.Prefixes(int(shard)) {
			lookUp(r, []byte(prefix), visit)
		}
		return (shard + 1) % stats.DetailShards
	}
	return prefixTable{scan, lookUp}
}
