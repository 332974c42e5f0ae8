package text

import (
	"maps"
	"slices"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// remoteTrees is the part of a bop smget that other nodes merge.
type remoteTrees struct {
	// byCall has the trees of each call of the round that have yet to be absorbed.
	byCall [][]uint16
	rounds int
}

// splitMerge has every other owner merge its trees, all at once. It is for a merge that has just been started.
func (c *Codec) splitMerge() protocol.Step {
	op, s := c.op, c.session
	if s.AwaitCalls() { // The merge must follow the client's earlier commands.
		return c.continueWith((*Codec).splitMerge)
	}
	list := c.in.Bytes()
	op.merge.Assign(list, c.cache.RouteOf)
	c.cache.Charge(op.list.count)
	remote := op.merge.Remote()
	for _, route := range slices.Sorted(maps.Keys(remote)) {
		trees, length := remote[route], -1
		for _, index := range trees {
			length += len(op.merge.Key(list, index)) + 1
		}
		frame := c.appendListCall(s.BeginCall(protocol.Partial), 2, length, len(trees))
		for _, index := range trees {
			frame = append(append(frame, op.merge.Key(list, index)...), op.list.separator)
		}
		s.CaptureCall(append(frame[:len(frame)-1], crlf...), nil, route)
		if !c.cache.MayMissBy(route) {
			s.RequireAnswer()
		}
		op.remote.byCall = append(op.remote.byCall, trees)
	}
	if len(remote) == 0 {
		return c.mergeTrees()
	}
	return c.continueWith((*Codec).absorbMerges)
}

// absorbMerges takes one node's merge in each step. The trees of one that has not answered are missed.
func (c *Codec) absorbMerges() protocol.Step {
	op := c.op
	if len(op.remote.byCall) == 0 {
		return c.mergeTrees()
	}
	trees, outcome := op.remote.byCall[0], c.session.Captured[len(c.session.Captured)-len(op.remote.byCall)]
	op.remote.byCall = op.remote.byCall[1:]
	switch {
	case outcome.Kind == protocol.Misplaced && op.remote.rounds < protocol.MaxRounds:
		return c.restartMerge()
	case outcome.Kind != protocol.Done:
		op.merge.Miss(trees)
	case !op.merge.Absorb(c.in.Bytes(), trees, outcome.Reply): // It is an error line.
		c.cache.CountTreesRead(true, false)
		c.endNames()
		return c.ReplyStatus(engine.NoMemory)
	}
	c.cache.Charge(op.req.Offset + op.req.Count)
	return c.continueWith((*Codec).absorbMerges)
}

// restartMerge is for a merge during which keys have moved.
func (c *Codec) restartMerge() protocol.Step {
	op := c.op
	if c.cache.Relayed || op.remote.rounds >= protocol.MaxRounds {
		c.endNames()
		if c.cache.Relayed {
			return c.forward()
		}
		return c.Reply(statusReplies[cache.Elsewhere])
	}
	op.merge.Release()
	c.session.ForgetCaptured()
	op.remote = remoteTrees{rounds: op.remote.rounds + 1}
	op.merge.Start(&op.req, op.form, c.in.Bytes()[:op.list.bytes], op.list.separator)
	return c.continueWith((*Codec).splitMerge)
}

// startPartial sends another node a complete merge, unless its other clients would wait long behind that.
func (c *Codec) startPartial() protocol.Step {
	if longest := c.cache.LongestReply; longest != 0 && c.op.merge.ValueBytes() > longest {
		c.cache.TooLong = true
		c.endNames()
		return c.forward()
	}
	c.op.written = 0
	return c.streamPartial()
}

func (c *Codec) streamPartial() protocol.Step {
	op := c.op
	for ; op.written < op.merge.Records(); op.written++ {
		if c.out.Full() {
			return c.continueWith((*Codec).streamPartial)
		}
		c.out.SetText(op.merge.AppendRecord(c.out.Text(), op.written, c.cache.Values()))
	}
	c.endNames()
	return protocol.Next
}
