package enginetest

import (
	"fmt"

	"github.com/quiver-cache/quiver/engine"
)

// itemOutcome is what the interface fixes about a key-value operation.
type itemOutcome struct {
	Status                        string
	Type                          engine.Type
	Flags                         uint32
	Expiry, PriorExpiry, Accessed engine.Time
	Marks                         engine.Marks
	Len                           int
	Value, CAS                    string
	Number                        uint64
}

func outcomeOf(item *engine.Item) itemOutcome {
	outcome := itemOutcome{Type: item.Type, Flags: item.Flags, Expiry: item.Expiry, Len: item.Value.Len}
	if item.Type == engine.KV {
		outcome.Marks, outcome.Accessed = item.Marks, item.Accessed
	}
	return outcome
}

// writtenOutcome leaves out what describes the item that a write replaced.
func writtenOutcome(item *engine.Item) itemOutcome {
	outcome := outcomeOf(item)
	outcome.Marks, outcome.Accessed = item.Marks&engine.Created, 0
	return outcome
}

// itemOperation runs a request on a side. It returns the item's CAS value if it learns it.
type itemOperation func(*side, *engine.Request) (itemOutcome, *uint64, engine.Status)

// onItem compares an operation. req.CAS is a distance from the item's CAS value,
// since the engines choose different ones.
func (p *pair) onItem(name string, req engine.Request, value []byte, operation itemOperation) {
	p.note(func() string {
		return fmt.Sprintf("%s %.40q options %#b mode %d flags %d expiry %d vivify %d recache %d CAS %+d new CAS %d delta %d initial %d value %q",
			name, req.Key, req.Options, req.Mode, req.Flags, req.Expiry, req.VivifyExpiry, req.RecacheBefore,
			int64(req.CAS), req.NewCAS, req.Delta, req.Initial, digest(value))
	})
	_, existed := p.model.peek(req.Key)
	p.both(name, func(s *side) any {
		req := req
		var before engine.Item
		if existed {
			before, _ = s.peek(req.Key)
		}
		req.CAS += before.CAS
		outcome, cas, status := operation(s, &req)
		if status != engine.OK {
			outcome, cas = itemOutcome{}, nil
		}
		outcome.Status = status.String()
		switch {
		case cas == nil:
		case existed && outcome.Marks&engine.Created == 0 && *cas == before.CAS: // A disk may lose the item meanwhile.
			outcome.CAS = "kept"
		case req.Has(engine.SetCAS) && *cas == req.NewCAS:
			outcome.CAS = "given"
		default:
			want(s.rig, "a new CAS value is in range and unused", *cas > 0 && *cas < 1<<63 && !s.usedCAS[*cas], true)
			outcome.CAS, s.usedCAS[*cas] = "new", true
		}
		return outcome
	})
}

func (p *pair) get(req engine.Request) {
	var lent []func() any
	p.onItem("Get", req, nil, func(s *side, req *engine.Request) (itemOutcome, *uint64, engine.Status) {
		var item engine.Item
		status := s.Get(req, &item)
		if status == engine.OK && !req.Has(engine.NoValue) {
			read := s.borrow(item)
			lent = append(lent, func() any { return read() })
		}
		outcome := outcomeOf(&item)
		if item.Marks&engine.Created == 0 {
			outcome.PriorExpiry = item.PriorExpiry
		}
		return outcome, &item.CAS, status
	})
	if lent != nil {
		p.nowOrLater(lent[0], lent[1])
	}
}

func (p *pair) store(req engine.Request, value []byte) {
	p.onItem("Store", req, value, func(s *side, req *engine.Request) (itemOutcome, *uint64, engine.Status) {
		item, status := s.store(*req, value)
		return writtenOutcome(&item), &item.CAS, status
	})
}

func (p *pair) countItem(req engine.Request) {
	p.onItem("Increment", req, nil, func(s *side, req *engine.Request) (itemOutcome, *uint64, engine.Status) {
		var item engine.Item
		n, status := s.Increment(req, &item)
		outcome := writtenOutcome(&item)
		outcome.Number = n
		return outcome, &item.CAS, status
	})
}

func (p *pair) delete(req engine.Request) {
	p.onItem("Delete", req, nil, func(s *side, req *engine.Request) (itemOutcome, *uint64, engine.Status) {
		var item engine.Item
		status := s.Delete(req, &item)
		if after, kept := s.peek(req.Key); kept {
			return itemOutcome{Len: item.Value.Len}, &after.CAS, status
		}
		return itemOutcome{Len: item.Value.Len}, nil, status
	})
}

func (p *pair) attributes(key []byte) {
	p.notef("Attributes %.40q", key)
	p.both("Attributes", func(s *side) any {
		var attrs engine.Attributes
		if status := s.Attributes(key, &attrs); status != engine.OK {
			return status.String()
		}
		return attrs
	})
}

func (p *pair) setAttributes(key []byte, attrs engine.Attributes, which engine.AttributeSet) {
	p.notef("SetAttributes %.40q %#b %+v", key, which, attrs)
	p.both("SetAttributes", func(s *side) any {
		attrs := attrs
		return s.SetAttributes(key, &attrs, which).String()
	})
	p.attributes(key)
}
