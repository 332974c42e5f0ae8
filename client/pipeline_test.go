package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
)

// numbered returns a pipeline whose command i increments bkey i of keys[i].
func numbered(c *Client, keys ...string) *Pipeline {
	p := c.Pipeline()
	for i, key := range keys {
		p.BopIncr(key, UintBKey(uint64(i)), 1, nil)
	}
	return p
}

func repeated(key string, n int) []string { return strings.Fields(strings.Repeat(key+" ", n)) }

// pipeOf is the pipe that carries the given indices of numbered(keys).
func pipeOf(keys []string, indices ...int) (commands []string) {
	for _, i := range indices {
		commands = append(commands, fmt.Sprintf("bop incr %s %d 1 pipe", keys[i], i))
	}
	commands[len(commands)-1] = strings.TrimSuffix(commands[len(commands)-1], " pipe")
	return commands
}

// executes checks the results, each written as its number or its status.
func executes(t *testing.T, p *Pipeline, want string) error {
	t.Helper()
	results, err := p.Execute(t.Context())
	same(t, summary(results), want)
	return err
}

func summary(results []Result) string {
	var words []string
	for _, r := range results {
		if r.Status == Number {
			words = append(words, fmt.Sprint(r.Number))
		} else {
			words = append(words, r.Status.String())
		}
	}
	return strings.Join(words, ",")
}

func failedIndices(err error) (indices []int) {
	errs := []error{err}
	if several, ok := err.(interface{ Unwrap() []error }); ok {
		errs = several.Unwrap()
	}
	for _, err := range errs {
		if e, ok := errors.AsType[*CommandError](err); ok {
			indices = append(indices, e.Index)
		}
	}
	return indices
}

func TestResentCommandsDoNotOverwriteEarlierResults(t *testing.T) {
	// The header may or may not count the refusal.
	for _, header := range []string{"RESPONSE 5", "RESPONSE 6"} {
		b := replying(t, "RESPONSE 5,5,6,7,8,9,END")
		a := replying(t, header+",0,1,2,3,4,SWITCHOVER "+b.addr+",END")
		keys := repeated("k", 10)
		matches(t, executes(t, numbered(connectListed(t, oneGroup(a, b)), keys...), "0,1,2,3,4,5,6,7,8,9"), nil)
		same(t, b.received(), [][]string{pipeOf(keys, 5, 6, 7, 8, 9)})
	}
}

func TestALoneRemainderKeepsItsIndexAndGoesWithoutPipe(t *testing.T) {
	a, b := replying(t, "RESPONSE 10,0,1,2,3,4,5,6,7,8,REPL_SLAVE,END"), replying(t, "9")
	matches(t, executes(t, numbered(connectListed(t, oneGroup(a, b)), repeated("k", 10)...), "0,1,2,3,4,5,6,7,8,9"), nil)
	same(t, b.received(), [][]string{{"bop incr k 9 1"}})
}

func TestABareRefusalResendsTheWholePipe(t *testing.T) {
	a, b := replying(t, "SWITCHOVER"), replying(t, "RESPONSE 2,0,1,END")
	matches(t, executes(t, numbered(connectListed(t, oneGroup(a, b)), "k", "k"), "0,1"), nil)
	same(t, b.received(), a.received())
}

// wholeRing is a redirect that moves everything that is to move.
const wholeRing = "NOT_MY_KEY 1 1"

// leaving returns a client of a cluster that from is leaving, and two keys on from.
func leaving(t *testing.T, from, to *scripted) (c *Client, x, y string) {
	c = connectListed(t, listing{members: plain(from, to), altering: plain(from)})
	keys := keysOn(c, from, 2)
	return c, keys[0], keys[1]
}

func TestPipeErrorStillResendsRedirectedCommands(t *testing.T) {
	a, b := replying(t, "RESPONSE 3,"+wholeRing+",1,SERVER_ERROR out of memory,PIPE_ERROR bad error"), replying(t, "0")
	c, x, y := leaving(t, a, b)
	err := executes(t, numbered(c, x, y, y, y, x), "0,1,failed,not executed,not executed")
	same(t, failedIndices(err), []int{2, 3, 4})
	same(t, b.received(), [][]string{{"bop incr " + x + " 0 1"}})
}

func TestEachAttemptIsEncodedAfresh(t *testing.T) {
	a, b := replying(t, "RESPONSE 4,"+wholeRing+",1,"+wholeRing+",3,END"), replying(t, "RESPONSE 2,0,2,END")
	c, x, y := leaving(t, a, b)
	keys := []string{x, y, x, y}
	matches(t, executes(t, numbered(c, keys...), "0,1,2,3"), nil)
	same(t, a.received(), [][]string{pipeOf(keys, 0, 1, 2, 3)})
	same(t, b.received(), [][]string{pipeOf(keys, 0, 2)}) // Command 2 has lost its "pipe".
}

func TestTheClosingLineAfterARedirectIsNotLeftForTheNextCommand(t *testing.T) {
	// The second request is a miss if it reads the pipe's END.
	a := replying(t, "RESPONSE 2,0,NOT_MY_KEY 0 0,END", "1", "VALUE k 0 1 7,v,END")
	c := connectListed(t, listing{members: plain(a)})
	matches(t, executes(t, numbered(c, "x", "y"), "0,1"), nil)
	item, err := c.Get(t.Context(), "k")
	matches(t, err, nil)
	same(t, item, Item{Key: "k", Value: []byte("v"), CAS: 7})
	ever, _ := a.connections()
	same(t, ever, 1)
}

func TestRedirectsAreTrackedByIndexNotByKey(t *testing.T) {
	a, b := replying(t, "RESPONSE 5,0,1,"+wholeRing+",3,"+wholeRing+",END"), replying(t, "RESPONSE 2,2,4,END")
	c, x, y := leaving(t, a, b)
	keys := []string{x, x, x, y, x}
	matches(t, executes(t, numbered(c, keys...), "0,1,2,3,4"), nil)
	same(t, b.received(), [][]string{pipeOf(keys, 2, 4)})
}

func TestOneRedirectStandsForTheRestOfAPipeOnOneKey(t *testing.T) {
	for _, closing := range []string{"END", "PIPE_ERROR bad error"} {
		a, b := replying(t, "RESPONSE 2,0,"+wholeRing+","+closing), replying(t, "RESPONSE 3,1,2,3,END")
		c, x, _ := leaving(t, a, b)
		matches(t, executes(t, numbered(c, repeated(x, 4)...), "0,1,2,3"), nil)
	}
}

func TestEveryKindOfReplyIsClassified(t *testing.T) {
	for reply, want := range map[string]Result{
		"STORED":            {Status: True},
		"CREATED_STORED":    {Status: True},
		"NOT_FOUND":         {Status: False, Cause: ErrNotFound},
		"NOT_FOUND_ELEMENT": {Status: False, Cause: ErrElementNotFound},
		"ELEMENT_EXISTS":    {Status: False, Cause: ErrElementExists},
		"NOTHING_TO_UPDATE": {Status: False, Cause: ErrNothingToUpdate},
		"TYPE_MISMATCH":     {Status: Failed, Cause: ErrTypeMismatch},
		"BKEY_MISMATCH":     {Status: Failed, Cause: ErrBKeyMismatch},
		"EFLAG_MISMATCH":    {Status: Failed, Cause: ErrEFlagMismatch},
		"OVERFLOWED":        {Status: Failed, Cause: ErrOverflowed},
		"OUT_OF_RANGE":      {Status: Failed, Cause: ErrOutOfRange},
		"UNREADABLE":        {Status: Failed, Cause: ErrUnreadable},
		"NOT_SUPPORTED":     {Status: Failed, Cause: ErrNotSupported},
	} {
		c := connectTo(t, replying(t, "RESPONSE 3,EXIST,"+reply+",NOT_EXIST,END"))
		results, err := c.Pipeline().SopExist("s", nil).SopInsert("s", nil, nil).SopExist("s", nil).Execute(t.Context())
		same(t, results, []Result{{Status: True}, want, {Status: False, Cause: ErrElementNotFound}})
		if want.Status != Failed {
			matches(t, err, nil)
		} else if alone, ok := err.(*CommandError); !ok || *alone != (CommandError{1, "s", want.Cause}) { //nolint:errorlint // One error stands alone.
			t.Errorf("%s: the error is %#v", reply, err)
		}
	}
}

func TestBrokenRepliesNeverResend(t *testing.T) {
	const unknown = "outcome unknown"
	for reply, want := range map[string]string{
		hangUp:                                   unknown + "," + unknown + "," + unknown,
		"RESPONSE 3,0,1" + hangUp:                "0," + unknown + "," + unknown, // "1" may be the start of "17".
		"RESPONSE 3,0,1,2," + hangUp:             "0,1,2",
		"RESPONSE 3," + wholeRing + "," + hangUp: "not executed," + unknown + "," + unknown,
		"RESPONSE 1,0,END":                       "0," + unknown + "," + unknown,
		"RESPONSE 3,0,STORED,2,END":              "0," + unknown + "," + unknown,
		"CLIENT_ERROR no":                        "failed," + unknown + "," + unknown,
	} {
		a := replying(t, reply)
		_ = executes(t, numbered(connectListed(t, listing{members: plain(a)}), "k", "k", "k"), want)
		same(t, len(a.received()), 1)
	}
}

func TestErrorsOfAllNodesAreJoinedBesideTheResults(t *testing.T) {
	a, b, down := replying(t, "RESPONSE 2,0,OVERFLOWED,END"), replying(t, hangUp), replying(t)
	down.stop()
	c := connectTo(t, a, b, down)
	onA := keysOn(c, a, 2)
	err := executes(t, numbered(c, onA[0], keysOn(c, b, 1)[0], onA[1], keysOn(c, down, 1)[0]), "0,outcome unknown,failed,not executed")
	same(t, failedIndices(err), []int{1, 2, 3})
	matches(t, err, ErrOverflowed, ErrOutcomeUnknown, ErrUnavailable)
}

func TestPipesLeaveTogetherAndCancellingKeepsWhatArrived(t *testing.T) {
	a, atA, replyA := holding(t)
	b, atB, _ := holding(t)
	c := connectTo(t, a, b)
	ctx, cancel := context.WithCancel(t.Context())
	p := numbered(c, keysOn(c, b, 1)[0], keysOn(c, a, 1)[0])
	wait := background(func() ([]Result, error) { return p.Execute(ctx) })
	<-atA
	<-atB // Neither node has answered yet.
	replyA <- "1"
	awaitCalls(t, c, a, 0, sent)
	cancel()
	results, err := wait()
	same(t, summary(results), "outcome unknown,1")
	matches(t, err, context.Canceled, ErrOutcomeUnknown)
}

func TestCommandsThatArcusRunsAfterAPipeErrorAreNotCalledUnexecuted(t *testing.T) {
	const failure = "RESPONSE 1,CLIENT_ERROR non-numeric,PIPE_ERROR bad error"
	for reply, want := range map[string]string{
		failure:                              "failed,not executed,not executed",
		failure + ",ERROR unknown command,7": "failed,outcome unknown,outcome unknown",
	} {
		c := connectTo(t, replying(t, reply, "8"))
		_ = executes(t, numbered(c, "k").MopDelete("m", []string{"f"}, KeepEmpty).BopIncr("k", BKey{}, 1, nil), want)
		matches(t, executes(t, numbered(c, "k"), "8"), nil)
	}
}

func TestAMistakeInAPipelineSendsNothing(t *testing.T) {
	a := replying(t, "RESPONSE 500,"+strings.Repeat("1,", 500)+"END")
	c := connectTo(t, a)
	err := executes(t, numbered(c, repeated("k", MaxPipeline+5)...), "")
	matches(t, err, ErrPipelineFull)
	same(t, failedIndices(err), []int{MaxPipeline})

	err = executes(t, numbered(c, "k", "a b", ""), "")
	matches(t, err, ErrInvalidKey)
	same(t, failedIndices(err), []int{1})

	p := numbered(c, repeated("k", MaxPipeline)...)
	same(t, p.Len(), MaxPipeline)
	matches(t, executes(t, p, strings.Repeat("1,", 499)+"1"), nil)
	matches(t, executes(t, p, ""), nil) // It is empty now.
	same(t, len(a.received()), 1)
}

func TestEndlessRedirectsAreBoundedByCountAndDeadline(t *testing.T) {
	a := always(t, wholeRing)
	c := connectListed(t, listing{members: plain(a)})
	c.router.attempts = 5
	matches(t, executes(t, numbered(c, "k"), "not executed"), ErrUnavailable)
	same(t, len(a.received()), 5)

	ctx, cancel := context.WithCancel(t.Context())
	b := serve(t, func([]string) string {
		cancel()
		return lines(wholeRing)
	})
	_, err := numbered(connectListed(t, listing{members: plain(b)}), "k").Execute(ctx)
	matches(t, err, context.Canceled)
	same(t, len(b.received()), 1)
}
