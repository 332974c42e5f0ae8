package client

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

type fault int

const (
	noFault fault = iota
	cut
	switchover
	migrate
	serverError
	masterless
	unconfirmedWrite
	faultKinds
)

const modelCommands = 12

var modelGroups = []string{"g0", "g1", "g2"} // The last is joining or leaving.

// A model is a replicated cluster in migration that runs numbered pipelines. It
// strikes each command's planned fault just before that command, once.
type model struct {
	servers [3][2]*scripted

	mu      sync.Mutex
	random  *rand.Rand
	client  *Client
	joining bool
	masters [3]int
	moved   uint64 // The length of the span that has moved.
	ring    *ring.Ring
	faults  [modelCommands]fault
	ran     []int
}

func newModel(t *testing.T) *model {
	m := &model{}
	for g := range m.servers {
		for member := range m.servers[g] {
			m.servers[g][member] = serve(t, func(commands []string) string { return m.answer(g, member, commands) })
		}
	}
	return m
}

func (m *model) listing() listing {
	list := listing{replicated: true, joining: m.joining}
	var groups [3][]zookeeper.Member
	for g, name := range modelGroups {
		groups[g] = replicas(name, m.servers[g][m.masters[g]], m.servers[g][1-m.masters[g]])
	}
	list.members, list.altering = slices.Concat(groups[0], groups[1]), groups[2]
	if !m.joining {
		list.members = append(list.members, groups[2]...)
	}
	return list
}

// span grows forwards from its base in a join, and backwards in a leave.
func (m *model) span() (start, end uint32) {
	const base = 3_000_000_000
	switch {
	case m.moved == 0:
		return 0, 0
	case m.joining:
		return base, uint32(base + m.moved)
	}
	return uint32(base - m.moved), base
}

var modelRing = ring.New(modelGroups, false)

func (m *model) advance(by uint64) {
	m.moved = min(m.moved+by, 1<<32)
	start, end := m.span()
	m.ring = modelRing.Without(func(name string, p uint32) bool {
		inside := m.moved > 0 && (start < end && p > start && p <= end || start >= end && (p > start || p <= end))
		return name == "g2" && inside != m.joining
	})
}

// statusOf is what command i answers if it runs.
func statusOf(i int) (reply string, result Result) {
	switch i % 6 {
	case 2:
		return "NOT_FOUND_ELEMENT", Result{Status: False, Cause: ErrElementNotFound}
	case 5:
		return "TYPE_MISMATCH", Result{Status: Failed, Cause: ErrTypeMismatch}
	}
	return strconv.Itoa(1000 + i), Result{Status: Number, Number: uint64(1000 + i)}
}

func (m *model) answer(g, member int, commands []string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var statuses []string
	closing, cutAfter := "END", -1
	for j, command := range commands {
		fields := strings.Fields(command)
		i, _ := strconv.Atoi(fields[3])
		struck := m.strike(i, g, fields[2])
		if struck == cut && cutAfter < 0 {
			cutAfter = j
		}
		if cutAfter >= 0 && m.random.IntN(3) == 0 {
			break // It dies at some point after the reply does.
		}
		status := m.execute(g, member, i, fields[2], struck)
		statuses = append(statuses, status)
		if strings.HasPrefix(status, "SERVER_ERROR") {
			closing = "PIPE_ERROR bad error"
			break
		}
		restOnOneKey := !slices.ContainsFunc(commands[j:], func(c string) bool { return strings.Fields(c)[2] != fields[2] })
		if m.masters[g] != member || strings.HasPrefix(status, "NOT_MY_KEY") && restOnOneKey && m.random.IntN(2) == 0 {
			break
		}
	}
	return m.frame(len(commands), statuses, closing, cutAfter)
}

func (m *model) strike(i, g int, key string) fault {
	struck := m.faults[i]
	m.faults[i] = noFault
	switch struck {
	case switchover:
		m.masters[g] = 1 - m.masters[g]
		if m.random.IntN(3) == 0 { // ZooKeeper speaks first.
			m.client.router.update(m.listing())
		}
	case migrate: // Far enough to take this key, if it moves at all.
		for before := m.ring.Owner(key); m.moved < 1<<32 && m.ring.Owner(key) == before; {
			m.advance(1 + m.random.Uint64N(1<<30))
		}
	}
	return struck
}

func (m *model) execute(g, member, i int, key string, struck fault) string {
	switch {
	case m.masters[g] != member:
		return []string{"SWITCHOVER", "REPL_SLAVE"}[m.random.IntN(2)] + []string{"", " " + m.servers[g][m.masters[g]].addr}[m.random.IntN(2)]
	case m.ring.Owner(key) != modelGroups[g]:
		start, end := m.span()
		return fmt.Sprint("NOT_MY_KEY ", start, " ", end)
	case struck == masterless:
		return noMaster
	}
	m.ran = append(m.ran, i)
	switch struck {
	case serverError:
		return "SERVER_ERROR out of memory " + strconv.Itoa(i)
	case unconfirmedWrite:
		return unconfirmed
	}
	reply, _ := statusOf(i)
	return reply
}

func (m *model) frame(commands int, statuses []string, closing string, cutAfter int) string {
	reply := statuses
	if commands > 1 {
		reply = slices.Concat([]string{fmt.Sprint("RESPONSE ", len(statuses))}, statuses, []string{closing})
	}
	if cutAfter < 0 {
		return strings.Join(reply, "\r\n") + "\r\n"
	}
	// The cut falls within the status of the command that it struck.
	kept := min(cutAfter+min(commands-1, 1), len(reply))
	text := strings.Join(append(slices.Clone(reply[:kept]), ""), "\r\n")
	if kept < len(reply) {
		text += reply[kept][:m.random.IntN(len(reply[kept])+1)]
	}
	return text + hangUp
}

// prepare plans first at the given position and a few faults elsewhere.
func (m *model) prepare(t *testing.T, seed uint64, first fault, position int) (keys []string, faults []fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.random = rand.New(rand.NewPCG(seed, uint64(int(first)*modelCommands+position)))
	m.joining, m.masters, m.moved, m.ran, m.faults = seed%2 == 0, [3]int{}, 0, nil, [modelCommands]fault{}
	m.advance(0)
	for range seed % 4 {
		m.faults[m.random.IntN(modelCommands)] = fault(m.random.IntN(int(faultKinds)))
	}
	m.faults[position] = first
	m.client = connectListed(t, m.listing())

	pool := make([]string, 1+m.random.IntN(6))
	for i := range pool {
		// The first key is one that the migration moves.
		for pool[i] == "" || i == 0 && modelRing.Owner(pool[i]) != "g2" {
			pool[i] = fmt.Sprint("k", m.random.Uint32())
		}
	}
	for range modelCommands {
		keys = append(keys, pool[m.random.IntN(len(pool))])
	}
	keys[position] = pool[0]
	return keys, slices.Clone(m.faults[:])
}

func (m *model) check(t *testing.T, keys []string, faults []fault, results []Result, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	runs, latest := make([]int, len(keys)), map[string]int{}
	for _, i := range m.ran {
		runs[i]++
		if runs[i] > 1 || i < latest[keys[i]] {
			t.Errorf("command %d ran twice or out of order: %v", i, m.ran)
		}
		latest[keys[i]] = i
	}
	var failed []int
	inDoubt := slices.Contains(faults, cut) || slices.Contains(faults, unconfirmedWrite)
	for i, got := range results {
		_, want := statusOf(i)
		ok := runs[i] == 1 && (got == want || faults[i] == serverError && got.Status == Failed && strings.Contains(got.Cause.Error(), fmt.Sprintf(` %d"`, i)))
		switch got.Status {
		case OutcomeUnknown:
			ok = inDoubt
		case NotExecuted:
			ok = runs[i] == 0 && (inDoubt || slices.Contains(faults, serverError))
		}
		if !ok {
			t.Errorf("command %d ran %d times, and its result is %+v; the faults were %v", i, runs[i], got, faults)
		}
		if got.Status == Failed || got.Status == NotExecuted || got.Status == OutcomeUnknown {
			failed = append(failed, i)
		}
	}
	same(t, len(results), len(keys))
	same(t, failedIndices(err), failed)
}

func TestPipelinesSurviveEveryFaultAtEveryPosition(t *testing.T) {
	m := newModel(t)
	for seed := range uint64(8) {
		for first := cut; first < faultKinds; first++ {
			for position := range modelCommands {
				t.Run(fmt.Sprintf("seed=%d,fault=%d,position=%d", seed, first, position), func(t *testing.T) {
					keys, faults := m.prepare(t, seed, first, position)
					results, err := numbered(m.client, keys...).Execute(t.Context())
					m.check(t, keys, faults, results, err)
				})
			}
		}
	}
}
