package client

import (
	"context"
	"errors"
	"testing"
	"time"
)

const (
	noMaster    = "SERVER_ERROR no master is taking writes"
	unconfirmed = "SERVER_ERROR the write was not confirmed"
	noLease     = "SERVER_ERROR no lease"
)

// connectGroup allows few attempts, so that only waiting for a failover gets a call through.
func connectGroup(t *testing.T, master *scripted, slaves ...*scripted) *Client {
	c := connectListed(t, oneGroup(master, slaves...))
	c.router.attempts, c.router.cfg.FailoverTimeout = 3, patience
	return c
}

func awaitRequests(t *testing.T, s *scripted, n int) {
	t.Helper()
	eventually(t, "the requests arrived", func() bool { return len(s.received()) >= n })
}

func TestCallsRideThroughAFailover(t *testing.T) {
	calls := map[string]struct {
		read  bool
		reply string
		run   func(context.Context, *Client) error
	}{
		"get":   {true, "VALUE k 0 1 1,v,END", func(ctx context.Context, c *Client) error { return errorOf(c.Get(ctx, "k")) }},
		"multi": {true, "END", func(ctx context.Context, c *Client) error { return errorOf(c.GetMulti(ctx, []string{"x", "y"})) }},
		"incr":  {false, "1", func(ctx context.Context, c *Client) error { return errorOf(c.Incr(ctx, "k", 1)) }},
		"flush": {false, "OK", func(ctx context.Context, c *Client) error { return c.FlushAll(ctx) }},
		"pipe":  {false, "1", func(ctx context.Context, c *Client) error { return errorOf(numbered(c, "k").Execute(ctx)) }},
	}
	const killed, paused = "killed", "paused"
	for name, call := range calls {
		faults := []string{killed, noMaster, "REPL_SLAVE 127.0.0.1:1"}
		if call.read {
			faults = []string{killed, paused, noLease, hangUp}
		}
		for _, fault := range faults {
			t.Run(name+"/"+fault, func(t *testing.T) {
				a, b := always(t, fault), replying(t, call.reply)
				requests := 5
				switch fault {
				case killed:
					a.stop()
				case paused:
					a, _, _ = holding(t)
					requests = 1
				}
				c := connectGroup(t, a, b)
				c.router.cfg.Timeout = time.Hour // Only the list can end a wait for a paused master.
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				wait := background(func() (int, error) { return 0, call.run(ctx, c) })
				if fault == killed {
					eventually(t, "it looked for a successor", func() bool { ever, _ := b.connections(); return ever > 0 })
				} else {
					awaitRequests(t, a, requests)
				}
				c.router.update(oneGroup(b))
				matches(t, errorOf(wait()), nil)
				same(t, len(b.received()), 1)
			})
		}
	}
}

func TestAWriteThatMayHaveRunIsNeverRepeated(t *testing.T) {
	for _, reply := range []string{hangUp, unconfirmed} {
		c := connectGroup(t, replying(t, reply, reply, reply), replying(t))
		matches(t, c.Set(t.Context(), Item{Key: "k"}), ErrOutcomeUnknown)
		matches(t, errorOf(c.LopTake(t.Context(), "k", 0, 0, KeepEmpty)), ErrOutcomeUnknown)
		err := c.Delete(t.Context(), "k")
		matches(t, err, ErrOutcomeUnknown)
		same(t, errors.As(err, new(*ServerError)), reply == unconfirmed)
	}
}

func TestAPipeResendsOnlyWhatDidNotRun(t *testing.T) {
	const unknown = "outcome unknown"
	for reply, want := range map[string]string{
		"RESPONSE 2,0," + noMaster + ",PIPE_ERROR bad error":             "0,1,2",
		"RESPONSE 2,0," + noMaster + "," + hangUp:                        "0,not executed," + unknown,
		"RESPONSE 2,0," + unconfirmed + ",PIPE_ERROR bad error":          "0," + unknown + "," + unknown,
		"RESPONSE 3,NOT_MY_KEY 0 0,1," + unconfirmed + ",PIPE_ERROR bad": "not executed,1," + unknown,
		"RESPONSE 2,0,SERVER_ERROR out of memory,PIPE_ERROR bad error":   "0,failed,not executed",
		unconfirmed: unknown + "," + unknown + "," + unknown,
	} {
		a, keys := replying(t, reply, "RESPONSE 2,1,2,END"), repeated("k", 3)
		err := executes(t, numbered(connectGroup(t, a, replying(t)), keys...), want)
		var resent [][]string
		if err == nil {
			resent = append(resent, pipeOf(keys, 1, 2))
		}
		same(t, a.received()[1:], resent)
	}
}

func TestAReadBrokenOffMidwayAsksOnlyForTheRest(t *testing.T) {
	a := replying(t, "VALUE x 0 1 1,1,"+noLease, "VALUE y 0 1 1,2,END")
	items, err := connectGroup(t, a).GetMulti(t.Context(), []string{"x", "y"})
	matches(t, err, nil)
	same(t, string(items["x"].Value)+string(items["y"].Value), "12")
	same(t, a.received(), [][]string{{"gets x y"}, {"gets y"}})
}

func TestASlaveThatRefusesReadsIsPassedOver(t *testing.T) {
	for _, reply := range []string{noLease, hangUp} {
		c := connectGroup(t, replying(t, "END"), always(t, reply), always(t, reply))
		c.router.cfg.FailoverTimeout = -1
		matches(t, errorOf(c.WithReadPreference(ReadSlave).Get(t.Context(), "k")), ErrNotFound)
	}
}

func TestADeadlineEndsTheWaitAndKeepsOtherGroupsResults(t *testing.T) {
	a, other := replying(t), serve(t, echo)
	a.stop()
	c := connectListed(t, listing{members: append(replicas("g", a, replying(t)), replicas("h", other)...), replicated: true})
	lost, kept := keysOn(c, a, 1)[0], keysOn(c, other, 1)[0]
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	items, err := c.GetMulti(ctx, []string{kept, lost})
	same(t, string(items[kept].Value), kept)
	same(t, failedIndices(err), []int{1})
	matches(t, err, context.DeadlineExceeded, ErrNotExecuted, ErrUnavailable)
}

func TestCloseEndsTheWait(t *testing.T) {
	a := always(t, noMaster)
	c := connectGroup(t, a)
	wait := incrLater(t.Context(), c, "k")
	awaitRequests(t, a, 5)
	c.Close()
	matches(t, errorOf(wait()), ErrClosed)
}

func TestAnOverdueFailoverIsNotWaitedForAgain(t *testing.T) {
	a := always(t, noMaster)
	c := connectGroup(t, a, replying(t))
	c.router.cfg.FailoverTimeout = 100 * time.Millisecond
	matches(t, errorOf(c.Incr(t.Context(), "k", 1)), ErrNotExecuted, ErrUnavailable)
	before := len(a.received())
	matches(t, errorOf(c.Incr(t.Context(), "k", 1)), ErrNotExecuted, ErrUnavailable)
	same(t, len(a.received()), before+1)
}

func TestAnAnswerEndsAnOutage(t *testing.T) {
	for _, answer := range []string{"1", "NOT_FOUND"} {
		a := replying(t, answer, noMaster, "2")
		c := connectGroup(t, a)
		overdue := &failureRun{first: time.Now().Add(-time.Hour), last: time.Now()}
		c.router.view.Load().nodes[a.addr].writes.run.Store(overdue)
		_, _ = c.Incr(t.Context(), "k", 1)
		increments(t, incrLater(t.Context(), c, "k"), 2)
	}
}

func TestNothingIsWaitedForWithoutASuccessor(t *testing.T) {
	a, b := replying(t), replying(t)
	a.stop()
	b.stop()
	for _, c := range []*Client{connectGroup(t, a), connectGroup(t, a, b), connectTo(t, replying(t, noMaster))} {
		c.router.cfg.FailoverTimeout = time.Hour
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		matches(t, errorOf(c.Incr(ctx, "k", 1)), ErrNotExecuted, ErrUnavailable)
		matches(t, ctx.Err(), nil)
		cancel()
	}
}
