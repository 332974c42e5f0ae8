package recordtest

import (
	"fmt"
	"math/rand/v2"

	"github.com/quiver-cache/quiver/engine"
)

// FillUp stores items and collections until the engine refuses them, so these
// must be sticky or the engine must not evict. The seed picks the mix of sizes.
func FillUp(store engine.Engine, seed uint64, expiry engine.Time) {
	random, h := rand.New(rand.NewPCG(seed, 7)), store.NewHandle()
	sizes := [][]int{{1000}, {1}, {0, 40, 300, 3000, 20_000}, {5000, 70_000, 900_000}, {100, 700}}[seed%5]
	value := make([]byte, 1<<20)
	for n, refusals := 0, 0; refusals < 200; n++ {
		var draft engine.Draft
		value := value[:random.IntN(sizes[random.IntN(len(sizes))]+1)]
		stored := false
		if seed%5 == 4 && n%2 == 0 {
			kind := engine.Type(1 + n/2%4)
			req := engine.CollectionRequest{
				Key: fmt.Append(nil, "c:", kind, "-", random.IntN(20)), Type: kind, Op: engine.OpInsert, Index: -1, Value: &draft,
				From: engine.NumberBkey(random.Uint64()), Create: true, Attrs: engine.Attributes{Expiry: expiry, MaxCount: -1},
			}
			if kind == engine.Map {
				req.Names = [][]byte{fmt.Append(nil, n)}
			}
			value = fmt.Append(value[:len(value):len(value)], n)
			stored = h.AllocateElement(req.Key, len(value), &draft) == engine.OK && draft.Fill(h, value) == engine.OK &&
				h.Collection(&req, new(engine.CollectionResult)) == engine.OK
		} else {
			req := engine.Request{Key: fmt.Append(nil, "p", n%50, ":", n), Expiry: expiry}
			stored = h.Allocate(&req, len(value), &draft) == engine.OK && draft.Fill(h, value) == engine.OK &&
				h.Store(&req, &draft, new(engine.Item)) == engine.OK
		}
		h.Discard(&draft)
		if !stored {
			refusals++
		}
	}
}
