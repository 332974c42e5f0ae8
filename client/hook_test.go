package client

import (
	"context"
	"reflect"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

type hooked struct {
	Call Call
	Err  error
}

func recording(ended chan<- hooked) Hook {
	return func(ctx context.Context, call Call) (context.Context, func(error)) {
		return ctx, func(err error) { ended <- hooked{call, err} }
	}
}

func drained(ended <-chan hooked) (all []hooked) {
	for len(ended) > 0 {
		all = append(all, <-ended)
	}
	return all
}

func TestEveryMethodTellsTheHookItsNameAndError(t *testing.T) {
	ended := make(chan hooked, 16)
	c := reflect.ValueOf(connect(t, Config{Servers: []string{servertest.Start(t, nil).Addr()}, Hook: recording(ended)}))
	for i := range c.NumMethod() {
		name, method := c.Type().Method(i).Name, c.Method(i).Type()
		if method.NumIn() == 0 || method.In(0) != reflect.TypeFor[context.Context]() {
			continue
		}
		args := []reflect.Value{reflect.ValueOf(t.Context())}
		for j := 1; j < method.NumIn() && (!method.IsVariadic() || j < method.NumIn()-1); j++ {
			args = append(args, reflect.Zero(method.In(j)))
		}
		results := c.Method(i).Call(args)
		err, _ := results[len(results)-1].Interface().(error)
		if got := drained(ended); len(got) != 1 || got[0].Call.Method != name || !reflect.DeepEqual(got[0].Err, err) {
			t.Errorf("%s returned %v, and the hook saw %v", name, err, got)
		}
	}
}

func TestTheHookSeesOneCallForManyCommands(t *testing.T) {
	ended, ctx := make(chan hooked, 16), t.Context()
	c := connect(t, Config{Servers: []string{servertest.Start(t, nil).Addr()}, Hook: recording(ended)})
	matches(t, c.SetMulti(ctx, []Item{{Key: "x"}, {Key: "y"}}), nil)
	matches(t, errorOf(c.Update(ctx, "x", appending("v"))), nil)
	matches(t, errorOf(c.Pipeline().SopExist("s", nil).SopExist("t", nil).Execute(ctx)), nil)
	loaded(t, c, "k", patient, giving("v")).is(t, "v")
	loaded(t, c, "k", patient, never(t)).is(t, "v")
	valueOf(t, c, "none").fails(t, ErrNotFound)
	same(t, drained(ended), []hooked{
		{Call: Call{"SetMulti", "x", 2}}, {Call: Call{"Update", "x", 1}}, {Call: Call{"Pipeline", "s", 2}},
		{Call: Call{"Load", "k", 1}}, {Call: Call{"GetOrLoad", "k", 1}}, {Call: Call{"GetOrLoad", "k", 1}},
		{Call{"Get", "none", 1}, ErrNotFound},
	})
}

func TestACallGoesOnWithTheHooksContext(t *testing.T) {
	c := connect(t, Config{Servers: []string{replying(t).addr}, Hook: func(ctx context.Context, _ Call) (context.Context, func(error)) {
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		return ctx, nil
	}})
	valueOf(t, c, "k").fails(t, context.Canceled)
}
