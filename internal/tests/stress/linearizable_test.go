package stress

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sync/errgroup"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the clients' commands")
	rounds = flag.Int("rounds", 1, "how many histories of each kind of key to check, with successive seeds")
)

// sequential is the model as porcupine takes it. Keys do not affect each other.
var sequential = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[string][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(command).key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return (*item)(nil) },
	Step: func(state, input, output any) (bool, any) {
		want, next := input.(command).rule(state.(*item), output.(string))
		return want == output, next
	},
	Equal: func(a, b any) bool { return a.(*item).equal(b.(*item)) },
}

func startFourWorkers(t *testing.T) string {
	return servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Workers = 4 }).Addr()
}

// record has several clients send random commands on two keys of a kind, all at once.
func record(t *testing.T, addr string, kind rune, seed uint64) []porcupine.Operation {
	const clients, commandsEach = 6, 150
	// A counter orders calls and returns exactly, where two readings of a clock may be equal.
	var clock atomic.Int64
	var running errgroup.Group
	history := make([]porcupine.Operation, clients*commandsEach)
	for client := range clients {
		running.Go(func() error {
			// The sizes lie on both sides of those from which values are pinned, not copied.
			g := generator{
				Rand: rand.New(rand.NewPCG(seed, uint64(client))), valueBytes: 2000, elementBytes: 1000, maxCount: 6,
				tokens: map[string]string{},
			}
			l := session{addr: addr}
			defer l.hangUp()
			for i := range commandsEach {
				cmd := g.command(fmt.Sprintf("seed%d:%c%d", seed, kind, g.IntN(2)))
				called := clock.Add(1)
				reply, err := l.ask(cmd.request)
				if err != nil {
					return err
				}
				history[client*commandsEach+i] = porcupine.Operation{ClientId: client, Input: cmd, Call: called, Output: reply, Return: clock.Add(1)}
				if cas := casIn(reply); cas != "" {
					g.tokens[cmd.key] = cas
				}
			}
			return nil
		})
	}
	must.Succeed(t, running.Wait())
	slices.SortFunc(history, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	return history
}

// impasse describes, for each key that has no valid order, the end of the longest
// one that was found and the commands that could not follow it.
func impasse(history []porcupine.Operation) string {
	var text strings.Builder
	describe := func(label string, op porcupine.Operation) {
		fmt.Fprintf(&text, "%s %d..%d %.70q: %.70q\n", label, op.Call, op.Return, op.Input.(command).request, op.Output)
	}
	for _, ops := range sequential.Partition(history) {
		result, info := porcupine.CheckOperationsVerbose(sequential, ops, 0)
		if result == porcupine.Ok {
			continue
		}
		orders := append(info.PartialLinearizationsOperations()[0], nil)
		longest := slices.MaxFunc(orders, func(a, b []porcupine.Operation) int { return len(a) - len(b) })
		for _, op := range longest[max(len(longest)-8, 0):] {
			describe("placed", op)
		}
		ops = slices.DeleteFunc(ops, func(op porcupine.Operation) bool {
			return slices.ContainsFunc(longest, func(placed porcupine.Operation) bool { return placed.Call == op.Call })
		})
		for _, op := range ops[:min(len(ops), 6)] {
			describe("left  ", op)
		}
	}
	return text.String()
}

func TestHistoriesAreLinearizable(t *testing.T) {
	addr := startFourWorkers(t)
	for round := range uint64(*rounds) {
		for _, kind := range everyKind {
			if history := record(t, addr, kind, *seed+round); !porcupine.CheckOperations(sequential, history) {
				t.Errorf("seed %d, keys of kind %c:\n%s", *seed+round, kind, impasse(history))
			}
		}
	}
}

func TestACorruptedHistoryIsRejected(t *testing.T) {
	l := session{addr: startFourWorkers(t)}
	defer l.hangUp()
	for _, kind := range everyKind {
		key := fmt.Sprintf("alone:%c", kind)
		g := generator{Rand: rand.New(rand.NewPCG(1, 1)), valueBytes: 50, elementBytes: 50, maxCount: 6}
		var history []porcupine.Operation
		for i := range int64(60) {
			cmd := g.command(key)
			reply, err := l.ask(cmd.request)
			must.Succeed(t, err)
			history = append(history, porcupine.Operation{Input: cmd, Call: 2 * i, Output: reply, Return: 2*i + 1})
		}
		if !porcupine.CheckOperations(sequential, history) {
			t.Fatalf("before any corruption:\n%s", impasse(history))
		}
		hit := slices.IndexFunc(history, func(op porcupine.Operation) bool { return strings.HasPrefix(op.Output.(string), "VALUE") })
		for name, corrupt := range map[string]func(read *porcupine.Operation){
			"a wrong byte": func(read *porcupine.Operation) {
				reply := []byte(read.Output.(string))
				reply[strings.LastIndex(string(reply[:len(reply)-2]), "\r\n")-1] ^= 1
				read.Output = string(reply)
			},
			"a lost write":            func(read *porcupine.Operation) { read.Output, _ = read.Input.(command).rule(nil, "") },
			"a read before any write": func(read *porcupine.Operation) { read.Call, read.Return = -2, -1 },
		} {
			corrupted := slices.Clone(history)
			if corrupt(&corrupted[hit]); porcupine.CheckOperations(sequential, corrupted) || impasse(corrupted) == "" {
				t.Errorf("keys of kind %c: %s passes", kind, name)
			}
		}
	}
}
