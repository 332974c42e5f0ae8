package binary

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// traits say what a request consists of, and how it is answered.
type traits uint16

const (
	needsKey traits = 1 << iota
	optionalKey
	optionalExtras
	hasValue
	// quiet leaves out the usual reply: the miss of a get, the success of anything else.
	quiet
	// echoesKey puts the key into the reply of a get.
	echoesKey
	// returnsValue says that the reply has the key's value.
	returnsValue
	// beforeLogin marks what a session without a role may send.
	beforeLogin
	// saslOnly marks what is unknown unless SASL is on.
	saslOnly
)

// command is one opcode.
type command struct {
	name string
	// run finds the header, extras and key consumed, and their lengths checked.
	run    func(c *Codec, r request) protocol.Step
	extras int
	traits traits

	mode    engine.Mode
	options engine.Options
}

func (cmd *command) is(t traits) bool { return cmd.traits&t != 0 }

// accepts reports whether a header's lengths suit the command.
func (cmd *command) accepts(h *header, maxKeyBytes int) bool {
	extras, key := h.extrasBytes(), h.keyBytes()
	return (extras == cmd.extras || extras == 0 && cmd.is(optionalExtras)) &&
		((key > 0) == cmd.is(needsKey) || cmd.is(optionalKey)) && key <= maxKeyBytes &&
		(h.valueBytes() == 0 || cmd.is(hasValue))
}

const (
	// The extras are flags and exptime; delta, initial value and exptime; or an exptime.
	storeExtras, incrementExtras, exptimeExtras = 8, 20, 4

	reading  = needsKey | returnsValue
	storing  = needsKey | hasValue
	touching = engine.Touch | engine.NoValue | engine.AnyType
	login    = needsKey | hasValue | beforeLogin | saslOnly
)

// commands is indexed by opcode. One that is unknown has no run.
var commands = [256]command{
	0x00: {name: "get", run: (*Codec).get, traits: reading},
	0x09: {name: "getq", run: (*Codec).get, traits: reading | quiet},
	0x0c: {name: "getk", run: (*Codec).get, traits: reading | echoesKey},
	0x0d: {name: "getkq", run: (*Codec).get, traits: reading | echoesKey | quiet},
	0x1c: {name: "touch", run: (*Codec).get, extras: exptimeExtras, traits: needsKey, options: touching},
	0x1d: {name: "gat", run: (*Codec).get, extras: exptimeExtras, traits: reading, options: engine.Touch},
	0x1e: {name: "gatq", run: (*Codec).get, extras: exptimeExtras, traits: reading | quiet, options: engine.Touch},
	0x23: {name: "gatk", run: (*Codec).get, extras: exptimeExtras, traits: reading | echoesKey, options: engine.Touch},
	0x24: {name: "gatkq", run: (*Codec).get, extras: exptimeExtras, traits: reading | echoesKey | quiet, options: engine.Touch},

	0x01: {name: "set", run: (*Codec).store, extras: storeExtras, traits: storing},
	0x11: {name: "setq", run: (*Codec).store, extras: storeExtras, traits: storing | quiet},
	0x02: {name: "add", run: (*Codec).store, extras: storeExtras, traits: storing, mode: engine.ModeAdd},
	0x12: {name: "addq", run: (*Codec).store, extras: storeExtras, traits: storing | quiet, mode: engine.ModeAdd},
	0x03: {name: "replace", run: (*Codec).store, extras: storeExtras, traits: storing, mode: engine.ModeReplace},
	0x13: {name: "replaceq", run: (*Codec).store, extras: storeExtras, traits: storing | quiet, mode: engine.ModeReplace},
	0x0e: {name: "append", run: (*Codec).store, traits: storing, mode: engine.ModeAppend},
	0x19: {name: "appendq", run: (*Codec).store, traits: storing | quiet, mode: engine.ModeAppend},
	0x0f: {name: "prepend", run: (*Codec).store, traits: storing, mode: engine.ModePrepend},
	0x1a: {name: "prependq", run: (*Codec).store, traits: storing | quiet, mode: engine.ModePrepend},

	0x04: {name: "delete", run: (*Codec).delete, traits: needsKey, options: engine.AnyType},
	0x14: {name: "deleteq", run: (*Codec).delete, traits: needsKey | quiet, options: engine.AnyType},
	0x05: {name: "incr", run: (*Codec).increment, extras: incrementExtras, traits: needsKey},
	0x15: {name: "incrq", run: (*Codec).increment, extras: incrementExtras, traits: needsKey | quiet},
	0x06: {name: "decr", run: (*Codec).increment, extras: incrementExtras, traits: needsKey, options: engine.Decrement},
	0x16: {name: "decrq", run: (*Codec).increment, extras: incrementExtras, traits: needsKey | quiet, options: engine.Decrement},

	0x07: {name: "quit", run: (*Codec).quit},
	0x17: {name: "quitq", run: (*Codec).quit, traits: quiet},
	0x08: {name: "flush", run: (*Codec).flush, extras: exptimeExtras, traits: optionalExtras},
	0x18: {name: "flushq", run: (*Codec).flush, extras: exptimeExtras, traits: optionalExtras | quiet},
	0x0a: {name: "noop", run: (*Codec).noop},
	0x0b: {name: "version", run: (*Codec).version, traits: beforeLogin},
	0x10: {name: "stat", run: (*Codec).stat, traits: optionalKey},

	0x20: {name: "sasl_list_mechs", run: (*Codec).listMechanisms, traits: beforeLogin | saslOnly},
	0x21: {name: "sasl_auth", run: (*Codec).login, traits: login},
	0x22: {name: "sasl_step", run: (*Codec).login, traits: login},
}
