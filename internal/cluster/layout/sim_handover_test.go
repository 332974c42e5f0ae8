package layout

import (
	"maps"
	"slices"
	"time"
)

// transfer is a giver's side of a hand-over. It sends the keys that it has, and after the freeze those that have changed.
type transfer struct {
	giver *process
	plan  *Plan
	sent  contents
	// inflows has those that have been admitted, and awaited counts the acknowledgements that are due.
	inflows []*inflow
	awaited map[string]bool
	over    bool
}

// inflow is a receiver's side.
type inflow struct {
	*transfer
	receiver *process
	arcs     Arcs
	// ended says that it has been told to end. Keys may arrive until it is done.
	ended, done bool
}

func (p *process) obeyGiving(ready Ready) {
	if ready.Abandon {
		p.transfer.close()
	}
	if ready.Copy != nil {
		t := &transfer{giver: p, plan: ready.Copy}
		p.transfer = t
		p.after(p.w.latency(), t.begin)
		p.w.strike(p)
	}
	if ready.Finish {
		t := p.transfer
		p.after(p.w.latency(), func() { t.round(p.machine.Finished) })
		p.w.strike(p)
	}
}

func (t *transfer) begin() {
	p, w := t.giver, t.giver.w
	if !p.writable() {
		t.fail("")
	}
	if t.over {
		return
	}
	if g := p.group; g != nil {
		g.fence = t.plan.Attempt
		if r := g.replica; r != nil {
			r.call(func(now time.Duration) { r.machine.Fence(now, g.fence) })
		}
	}
	t.await()
	for _, name := range slices.Sorted(maps.Keys(t.plan.To)) {
		r := w.at(t.plan.To[name].Addr)
		w.send(p.addr, r, func() {
			r.call(func(now time.Duration) {
				if r.machine.Receive(now, p.name, t.plan.Attempt) {
					r.inflows[t.plan.Attempt] = &inflow{transfer: t, receiver: r}
				}
			})
		})
	}
}

// await fails the transfer unless every receiver answers in time.
func (t *transfer) await() {
	awaited := map[string]bool{}
	for name := range t.plan.To {
		awaited[name] = true
	}
	t.awaited = awaited
	t.giver.after(2*time.Second, func() {
		if len(awaited) > 0 {
			t.fail(slices.Min(slices.Collect(maps.Keys(awaited))))
		}
	})
}

// acknowledge has the giver go on once it has heard from every receiver.
func (in *inflow) acknowledge(then func()) {
	in.giver.w.send(in.receiver.addr, in.giver, func() {
		if delete(in.awaited, in.receiver.name); len(in.awaited) == 0 && !in.over {
			then()
		}
	})
}

func (t *transfer) round(report func(now time.Duration, attempt uint64)) {
	p, w := t.giver, t.giver.w
	if !p.writable() {
		t.fail("")
	}
	if t.over {
		return
	}
	before, values := t.sent, *p.cache()
	t.sent = values
	t.await()
	for _, in := range t.inflows {
		w.send(p.addr, in.receiver, func() {
			if in.done || !in.receiver.writable() {
				return
			}
			for key, value := range values {
				if value != before[key] && t.plan.Moves.At(position(key)) == in.receiver.name && in.arcs.At(position(key)) {
					in.receiver.cache()[key] = value
				}
			}
			w.inspect(in.receiver)
			w.strike(in.receiver)
			in.acknowledge(func() {
				p.after(w.upTo(100*ms), func() { p.call(func(now time.Duration) { report(now, t.plan.Attempt) }) })
			})
		})
	}
}

func (t *transfer) fail(receiver string) {
	if !t.over {
		t.giver.call(func(now time.Duration) { t.giver.machine.Failed(now, t.plan.Attempt, receiver) })
	}
}

func (t *transfer) close() {
	t.over = true
	for _, in := range t.inflows {
		t.giver.w.send(t.giver.addr, in.receiver, in.end)
	}
}

func (p *process) obeyReceiving(ready Ready) {
	for _, admission := range ready.Admitted {
		in := p.inflows[admission.Attempt]
		in.arcs, in.inflows = admission.Arcs, append(in.inflows, in)
		in.acknowledge(func() { in.round(in.giver.machine.Copied) })
		p.w.strike(p)
	}
	for _, attempt := range ready.Ended {
		p.inflows[attempt].end()
	}
}

func (in *inflow) end() {
	if in.ended {
		return
	}
	in.ended = true
	r := in.receiver
	r.after(r.w.latency(), func() {
		in.done = true
		delete(r.inflows, in.plan.Attempt)
		r.call(func(now time.Duration) { r.machine.Received(now, in.plan.Attempt) })
		in.breakOff()
	})
}

// breakOff tells a giver that still waits that the connection has closed.
func (in *inflow) breakOff() {
	in.giver.w.send(in.receiver.addr, in.giver, func() {
		if in.awaited[in.receiver.name] {
			in.fail(in.receiver.name)
		}
	})
}

func (p *process) inflowNumbers() []uint64 { return slices.Sorted(maps.Keys(p.inflows)) }
