package client

import (
	"context"
	"errors"
	"strconv"
)

// MaxPipeline is the most commands that a [Pipeline] holds.
const MaxPipeline = 500

// A Pipeline collects collection commands on any keys, and sends them together.
// Its methods take the arguments of the [Client] methods of the same names, copy
// them, and return the pipeline for chaining. It is not safe for concurrent use.
//
// The commands on one key run in the order added. Nothing is atomic: other
// clients' commands may run between them.
type Pipeline struct {
	client   *Client
	commands []*command
	err      error // The first mistake in adding.
}

// A Status classifies the result of one command of a [Pipeline].
type Status uint8

// The statuses.
const (
	NotExecuted    Status = iota // It had no effect, and is safe to repeat.
	True                         // It succeeded; for SopExist, the set holds the value.
	False                        // The key or element was missing, or there already, or nothing was to be updated.
	Number                       // BopIncr or BopDecr succeeded.
	Failed                       // The server rejected it.
	OutcomeUnknown               // It was sent, but its answer was lost, not waited for, or not confirmed.
)

func (s Status) String() string {
	if names := [...]string{"not executed", "true", "false", "number", "failed", "outcome unknown"}; int(s) < len(names) {
		return names[s]
	}
	return "Status(" + strconv.Itoa(int(s)) + ")"
}

// A Result is what became of one command of a [Pipeline].
type Result struct {
	Status Status
	Number uint64 // The new value, if Status is Number.
	Cause  error  // Why, unless Status is True or Number.
}

// Pipeline returns an empty pipeline.
func (c *Client) Pipeline() *Pipeline { return &Pipeline{client: c} }

// Len returns the number of commands held.
func (p *Pipeline) Len() int { return len(p.commands) }

// Execute sends each node its commands as one pipe, to all nodes at once, and
// blocks until they have answered or ctx ends. It resends what was refused or
// redirected, waits out a failover, and never runs a command twice. It leaves the
// pipeline empty, ready for reuse.
//
// There is one result for each command, in the order added, whether or not there
// is an error. The error holds a [CommandError] for each result that is Failed,
// NotExecuted or OutcomeUnknown.
//
// If a command had an invalid argument, or was one too many, Execute sends
// nothing, and returns no results and that command's error.
func (p *Pipeline) Execute(ctx context.Context) (_ []Result, err error) {
	commands, err := p.commands, p.err
	p.commands, p.err = nil, nil
	b := pipes(commands).batch()
	ctx, end := p.client.begin(ctx, callOn("Pipeline", b.keys...))
	defer func() { end(err) }()
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(commands))
	var errs []error
	for i, a := range b.scatter(ctx, p.client) {
		results[i] = resultOf(commands[i].success, a)
		if s := results[i].Status; s != True && s != False && s != Number {
			errs = append(errs, &CommandError{Index: i, Key: commands[i].key, Err: a.err})
		}
	}
	return results, join(errs)
}

func resultOf(kind replyKind, a answer[uint64]) Result {
	switch {
	case a.err == nil && kind == replyNumber:
		return Result{Status: Number, Number: a.value}
	case a.err == nil && kind == replyExist && a.value == 0:
		return Result{Status: False, Cause: ErrElementNotFound}
	case a.err == nil:
		return Result{Status: True}
	case errors.Is(a.err, ErrNotExecuted):
		return Result{Status: NotExecuted, Cause: a.err}
	case errors.Is(a.err, ErrOutcomeUnknown):
		return Result{Status: OutcomeUnknown, Cause: a.err}
	case errors.Is(a.err, ErrNotFound), errors.Is(a.err, ErrElementNotFound),
		errors.Is(a.err, ErrElementExists), errors.Is(a.err, ErrNothingToUpdate):
		return Result{Status: False, Cause: a.err}
	}
	return Result{Status: Failed, Cause: a.err}
}

func (p *Pipeline) add(cmd *command) *Pipeline {
	full := len(p.commands) == MaxPipeline
	if full {
		cmd.err = ErrPipelineFull
	}
	if cmd.err != nil && p.err == nil {
		p.err = &CommandError{Index: len(p.commands), Key: cmd.key, Err: cmd.err}
	}
	if !full {
		p.commands = append(p.commands, cmd)
	}
	return p
}

// LopInsert adds a [Client.LopInsert].
func (p *Pipeline) LopInsert(key string, index int, value []byte, create *CreateOptions) *Pipeline {
	return p.add(lopInsert(key, index, value, create))
}

// LopDelete adds a [Client.LopDelete].
func (p *Pipeline) LopDelete(key string, from, to int, ifEmpty IfEmpty) *Pipeline {
	return p.add(lopDelete(key, from, to, ifEmpty))
}

// SopInsert adds a [Client.SopInsert].
func (p *Pipeline) SopInsert(key string, value []byte, create *CreateOptions) *Pipeline {
	return p.add(sopInsert(key, value, create))
}

// SopDelete adds a [Client.SopDelete].
func (p *Pipeline) SopDelete(key string, value []byte, ifEmpty IfEmpty) *Pipeline {
	return p.add(sopDelete(key, value, ifEmpty))
}

// SopExist adds a [Client.SopExist].
func (p *Pipeline) SopExist(key string, value []byte) *Pipeline {
	return p.add(sopExist(key, value))
}

// MopInsert adds a [Client.MopInsert].
func (p *Pipeline) MopInsert(key, field string, value []byte, create *CreateOptions) *Pipeline {
	return p.add(mopStore("mop insert", key, field, value, create))
}

// MopUpsert adds a [Client.MopUpsert].
func (p *Pipeline) MopUpsert(key, field string, value []byte, create *CreateOptions) *Pipeline {
	return p.add(mopStore("mop upsert", key, field, value, create))
}

// MopUpdate adds a [Client.MopUpdate].
func (p *Pipeline) MopUpdate(key, field string, value []byte) *Pipeline {
	return p.add(mopUpdate(key, field, value))
}

// MopDelete adds a [Client.MopDelete].
func (p *Pipeline) MopDelete(key string, fields []string, ifEmpty IfEmpty) *Pipeline {
	return p.add(mopDelete(key, fields, ifEmpty).requireFields(fields))
}

// MopDeleteAll adds a [Client.MopDeleteAll].
func (p *Pipeline) MopDeleteAll(key string, ifEmpty IfEmpty) *Pipeline {
	return p.add(mopDelete(key, nil, ifEmpty))
}

// BopInsert adds a [Client.BopInsert].
func (p *Pipeline) BopInsert(key string, e Element, create *CreateOptions) *Pipeline {
	return p.add(bopStore("bop insert", key, e, create).data(e.Value))
}

// BopUpsert adds a [Client.BopUpsert].
func (p *Pipeline) BopUpsert(key string, e Element, create *CreateOptions) *Pipeline {
	return p.add(bopStore("bop upsert", key, e, create).data(e.Value))
}

// BopUpdate adds a [Client.BopUpdate].
func (p *Pipeline) BopUpdate(key string, bkey BKey, change ElementChange) *Pipeline {
	return p.add(bopUpdate(key, bkey, change))
}

// BopDelete adds a [Client.BopDelete].
func (p *Pipeline) BopDelete(key string, q Query, ifEmpty IfEmpty) *Pipeline {
	return p.add(bopDelete(key, q, ifEmpty))
}

// BopIncr adds a [Client.BopIncr].
func (p *Pipeline) BopIncr(key string, bkey BKey, delta uint64, initial *Initial) *Pipeline {
	return p.add(bopArithmetic("bop incr", key, bkey, delta, initial))
}

// BopDecr adds a [Client.BopDecr].
func (p *Pipeline) BopDecr(key string, bkey BKey, delta uint64, initial *Initial) *Pipeline {
	return p.add(bopArithmetic("bop decr", key, bkey, delta, initial))
}
