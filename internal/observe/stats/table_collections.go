package stats

import (
	"strings"

	"github.com/quiver-cache/quiver/engine"
)

// Command is how one of Arcus's commands is counted.
type Command struct {
	// Name is the command's words, such as "bop get".
	Name string

	outcomes                  outcomes
	calls, hits, none, misses Counter
	// CallColumn and hitColumn are its counts in "stats detail".
	CallColumn, hitColumn Column
}

// outcomes says which counters a command has besides that of its calls.
type outcomes uint8

const (
	// successes has only those.
	successes outcomes = iota
	// byKey has hits and misses.
	byKey
	// byElement has misses, and hits with and without an element.
	byElement
)

// operations are the counters of the calls of every Command.
var operations []Counter

// Operations returns a worker's reads, writes and collection commands. A get counts once for each key.
func (c *Counters) Operations() (total uint64) {
	keyValue := []Counter{CmdGet, CmdSet, CmdTouch, DeleteHits, DeleteMisses, IncrHits, IncrMisses, DecrHits, DecrMisses}
	for _, counter := range append(keyValue, operations...) {
		total += c.Load(counter)
	}
	return total
}

// command defines a command's counters. Letters start the names of its columns.
func command(name, letters string, kind outcomes) *Command {
	stem, quoted := strings.ReplaceAll(name, " ", "_"), "`"+name+"`"
	c := &Command{Name: name, outcomes: kind, CallColumn: column(letters + "s"), hitColumn: column(letters + "h")}
	c.calls = define("cmd_"+stem, "Calls of "+quoted+".")
	operations = append(operations, c.calls)
	switch kind {
	case successes:
		c.hits = define(stem+"_oks", "Calls of "+quoted+" that succeeded.")
		return c
	case byKey:
		c.hits = define(stem+"_hits", "Calls of "+quoted+" that found their key and succeeded.")
		c.none = c.hits
	case byElement:
		c.hits = define(stem+"_elem_hits", "Calls of "+quoted+" that found an element.")
		c.none = define(stem+"_none_hits", "Calls of "+quoted+" that found their key but no element.")
	}
	c.misses = define(stem+"_misses", "Calls of "+quoted+" that did not find their key.")
	return c
}

// Count counts a call by its outcome.
func (c *Command) Count(counters *Counters, status engine.Status) {
	counters.Inc(c.calls)
	switch {
	case status == engine.OK:
		counters.Inc(c.hits)
	case c.foundNothing(status):
		counters.Inc(c.none)
	case status == engine.NotFound && c.outcomes != successes:
		counters.Inc(c.misses)
	}
}

func (c *Command) foundNothing(status engine.Status) bool {
	return status == engine.NoElement && c.outcomes != successes || status == engine.OutOfRange && c.outcomes == byElement
}

// HitColumn returns the column that an outcome adds to besides CallColumn, or NoColumn.
func (c *Command) HitColumn(status engine.Status) Column {
	if status == engine.OK || c.foundNothing(status) {
		return c.hitColumn
	}
	return NoColumn
}

// The commands that Arcus adds, other than those of one collection.
var (
	CmdFlushPrefix = define("cmd_flush_prefix", "Requests to flush one prefix.")

	GetAttr  = command("getattr", "ga", byKey)
	SetAttr  = command("setattr", "sa", byKey)
	BopMget  = command("bop mget", "", successes)
	BopSmget = command("bop smget", "", successes)
)

var collectionCommands = [engine.Types][engine.OpExport + 1]*Command{
	engine.List: {
		engine.OpCreate: command("lop create", "lc", successes),
		engine.OpInsert: command("lop insert", "li", byKey),
		engine.OpRemove: command("lop delete", "ld", byElement),
		engine.OpRead:   command("lop get", "lg", byElement),
	},
	engine.Set: {
		engine.OpCreate: command("sop create", "sc", successes),
		engine.OpInsert: command("sop insert", "si", byKey),
		engine.OpRemove: command("sop delete", "sd", byElement),
		engine.OpRead:   command("sop get", "sg", byElement),
		engine.OpExist:  command("sop exist", "se", byKey),
	},
	engine.Map: {
		engine.OpCreate: command("mop create", "mc", successes),
		engine.OpInsert: command("mop insert", "mi", byKey),
		engine.OpUpdate: command("mop update", "mu", byElement),
		engine.OpRemove: command("mop delete", "md", byElement),
		engine.OpRead:   command("mop get", "mg", byElement),
	},
	engine.BTree: {
		engine.OpCreate:        command("bop create", "bc", successes),
		engine.OpInsert:        command("bop insert", "bi", byKey),
		engine.OpUpdate:        command("bop update", "bu", byElement),
		engine.OpRemove:        command("bop delete", "bd", byElement),
		engine.OpRead:          command("bop get", "bg", byElement),
		engine.OpCount:         command("bop count", "bn", byKey),
		engine.OpIncrement:     command("bop incr", "bp", byElement),
		engine.OpDecrement:     command("bop decr", "bm", byElement),
		engine.OpPosition:      command("bop position", "pf", byElement),
		engine.OpReadAround:    command("bop pwg", "pg", byElement),
		engine.OpReadPositions: command("bop gbp", "gp", byElement),
	},
}

// CommandOf returns the command that an operation serves, or nil if it is none.
// An upsert counts as an insert.
func CommandOf(t engine.Type, op engine.Op) *Command {
	if op == engine.OpUpsert {
		op = engine.OpInsert
	}
	return collectionCommands[t][op]
}
