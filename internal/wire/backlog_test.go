package wire

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestABacklogIsAQueueWithinItsBudget(t *testing.T) {
	const limit = 5 * BacklogChunkBytes
	random, budget := rand.New(rand.NewPCG(1, 0)), NewBudget(limit)
	pool := NewPool(budget)
	b := NewBacklog(pool)
	var model []byte
	refusals := 0
	for range 2000 {
		size := random.IntN(BacklogChunkBytes) * random.IntN(3)
		switch {
		case random.IntN(4) == 0:
			got := make([]byte, size)
			got = got[:b.Read(got)]
			if !bytes.Equal(got, model[:min(size, len(model))]) {
				t.Fatalf("a read of %d from %d bytes gave %d wrong ones", size, len(model), len(got))
			}
			model = model[len(got):]
		case len(b.Space()) > 0 || b.Grow():
			piece := b.Space()[:min(size, len(b.Space()))]
			for i := range piece {
				piece[i] = byte(random.Uint32())
			}
			model = append(model, piece...)
			b.Commit(len(piece))
		default:
			refusals++
		}
		if taken := int(budget.ExtraBytes()); b.Len() != len(model) || taken > min(limit, len(model)+2*BacklogChunkBytes) || taken != pool.ExtraBytes() {
			t.Fatalf("%d bytes are queued as %d, and take %d", len(model), b.Len(), taken)
		}
	}
	b.Reset()
	if refusals == 0 || pool.Lent() != 0 || budget.ExtraBytes() != 0 {
		t.Errorf("%d refusals; %d buffers and %d bytes are left", refusals, pool.Lent(), budget.ExtraBytes())
	}
}
