package statemachine

import (
	"slices"
	"testing"
)

// callList notes its number when it is woken.
type callList struct {
	calls  *[]int
	number int
}

func (c callList) Wake() { *c.calls = append(*c.calls, c.number) }

func TestTheOrderOfTurns(t *testing.T) {
	for name, test := range map[string]struct {
		idle bool
		want []int
	}{
		"among live peers": {false, []int{1, 2, 3, 4, 5}},
		"among dead peers": {true, []int{5, 1, 4, 2, 3}},
	} {
		var queue turnQueue
		var woken []int
		var tickets []*ticket
		for i := range 6 {
			tickets = append(tickets, queue.join(callList{&woken, i}))
			tickets[i].idle = test.idle
		}
		queue.leave(tickets[0])
		for i := 0; i < len(woken); i++ {
			queue.leave(tickets[woken[i]])
		}
		if !slices.Equal(woken, test.want) || queue.current != nil {
			t.Errorf("%s: turns went to %v, and %v has one still", name, woken, queue.current)
		}
	}
}
