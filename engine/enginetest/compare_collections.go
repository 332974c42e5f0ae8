package enginetest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quiver-cache/quiver/engine"
)

var opNames = [...]string{
	"Create", "Insert", "Upsert", "Update", "Remove", "Read", "Exist", "Increment",
	"Increment", "Decrement", "Position", "ReadPositions", "ReadAround", "Export",
}

// String lists the fields that are set.
func (c call) String() string {
	words := []string{fmt.Sprintf("Op%s %.40q type %d", opNames[c.Op], c.Key, c.Type)}
	add := func(set bool, format string, args ...any) {
		if set {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(c.Index != 0 || c.LastIndex != 0, "indexes %d..%d", c.Index, c.LastIndex)
	add(!c.From.IsZero(), "bkeys %x..%x (hex %v)", c.From.Bytes(), c.To.Bytes(), c.From.Hex())
	add(c.Filter != nil, "filter %+v", c.Filter)
	add(c.Offset != 0 || c.Count != 0, "offset %d count %d", c.Offset, c.Count)
	add(c.Names != nil, "%d names %.40q", len(c.Names), c.Names[:min(len(c.Names), 5)])
	add(c.Eflag != nil, "eflag %x", c.Eflag)
	add(c.Change.Replace || c.Change.Op != engine.NoBitOp, "change %+v", c.Change)
	add(c.value != nil, "value %q", digest(c.value))
	add(c.Delta != 0, "delta %d", c.Delta)
	add(c.HasInitial, "initial %d", c.Initial)
	add(c.Create || c.Op == engine.OpCreate, "create (expiry %d, maxcount %d, overflow %d, unreadable %v)",
		c.Attrs.Expiry, c.Attrs.MaxCount, c.Attrs.Overflow, c.Attrs.Unreadable)
	add(c.Descending, "descending")
	add(c.Remove, "remove")
	add(c.Drop, "drop")
	add(c.GetTrimmed, "getrim")
	return strings.Join(words, " ")
}

// collectionOutcome is what the interface fixes about a call.
type collectionOutcome struct {
	Status   string
	Selected bool
	Result   engine.CollectionResult
}

// fixed clears the parts of a result that mean nothing for this call and status.
func fixed(c *call, existed bool, result engine.CollectionResult, status engine.Status) collectionOutcome {
	selected := result.Elements != nil
	after := func(ops ...engine.Op) bool { return status == engine.OK && slices.Contains(ops, c.Op) }
	result.Elements, result.Visited, result.Hash = nil, 0, 0
	if !existed || status == engine.TypeMismatch || c.Op == engine.OpCreate {
		result.Flags, result.Size = 0, 0
	}
	if !selected && !after(engine.OpRemove, engine.OpCount, engine.OpExport) {
		result.Count = 0
	}
	if !after(engine.OpIncrement, engine.OpDecrement) {
		result.Number = 0
	}
	if !after(engine.OpPosition, engine.OpReadAround) {
		result.Position = 0
	}
	if !after(engine.OpReadAround) {
		result.PositionInReply = 0
	}
	if !result.FromTrimmed && !result.ToTrimmed {
		result.Edge = engine.Bkey{}
	}
	result.CAS = 0 // Each engine picks its own.
	result.Trimmed = result.Trimmed && status == engine.OK
	result.Created = result.Created && c.Op != engine.OpCreate
	return collectionOutcome{status.String(), selected, result}
}

func (p *pair) collect(c call) {
	p.note(c.String)
	var before engine.Attributes
	existed := p.model.Attributes(c.Key, &before) == engine.OK
	if c.Op == engine.OpRead && c.Type == engine.Set && before.Type == engine.Set && !before.Unreadable &&
		c.Count > 0 && c.Count < before.Count {
		p.pickMembers(c)
		return
	}
	first := p.IntN(20)
	var lent []func() any
	p.both("Collection", func(s *side) any {
		result, status := s.collect(c)
		if result.Elements != nil {
			read := s.borrowElements(result.Elements, first)
			lent = append(lent, func() any {
				if unordered(c) {
					return sorted(read())
				}
				return read()
			})
		}
		return fixed(&c, existed, result, status)
	})
	if lent != nil {
		p.nowOrLater(lent[0], lent[1])
	}
}

// pickMembers checks a read of some of a set's members. The subject chooses them,
// and the model must have each and follows by removing the same ones.
func (p *pair) pickMembers(c call) {
	result, status := p.subject.collect(c)
	p.same("a read of random members", []any{status, result.Count, result.Dropped}, []any{engine.OK, c.Count, false})
	follow := on(engine.Set, engine.OpExist)
	follow.Key = c.Key
	if c.Remove {
		follow.Op = engine.OpRemove
	}
	members := map[string]bool{}
	for view := new(engine.Element); result.Elements.Next(view); {
		follow.Names = [][]byte{view.Value.AppendTo(p.subject.Handle, nil)}
		want(p.model.rig, "a member that the subject picked", p.model.collectStatus(follow), engine.OK)
		members[string(follow.Names[0])] = true
	}
	result.Elements.Release()
	p.same("distinct members picked", len(members), c.Count)
}

func (p *pair) export(key []byte) {
	c := exporting(key)
	item, _ := p.model.peek(key)
	c.Type = item.Type // The engines ignore it, but it tells whether order matters.
	p.collect(c)
}
