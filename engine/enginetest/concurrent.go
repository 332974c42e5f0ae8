package enginetest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
)

// together runs work for so many steps on each of several handles at once.
func (r *rig) together(steps int, work func(c client, worker, step int) error) {
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			c := client{r.engine.NewHandle()}
			for step := range steps {
				if err := work(c, worker, step); err != nil {
					r.t.Errorf("worker %d, step %d: %v", worker, step, err)
					return
				}
			}
		})
	}
	group.Wait()
}

func atomicOperations(r *rig) {
	const steps, total = 900, 900 * workers
	var added, won, swapped atomic.Int64
	r.set(keyf("counter"), "0")
	r.set(keyf("log"), "")
	r.set(keyf("swap"), "")
	r.together(steps, func(c client, worker, step int) error {
		c.Increment(&engine.Request{Key: keyf("counter"), Delta: 1}, new(engine.Item))
		c.store(engine.Request{Key: keyf("log"), Mode: engine.ModeAppend}, []byte("x"))
		if _, status := c.store(engine.Request{Key: keyf("add:%d", step), Mode: engine.ModeAdd}, nil); status == engine.OK {
			added.Add(1)
		}
		if item, _, _ := c.get(engine.Request{Key: keyf("claim:%d", step), Options: engine.Vivify | engine.Claim}); item.Marks&engine.Won != 0 {
			won.Add(1)
		}
		old, _ := c.peek(keyf("swap"))
		swap := engine.Request{Key: keyf("swap"), Options: engine.CompareCAS, CAS: old.CAS, Flags: old.Flags + 1}
		if _, status := c.store(swap, nil); status == engine.OK {
			swapped.Add(1)
		}
		for _, kind := range collectionTypes {
			n := uint64(step*workers + worker)
			insert, _ := adding(keyf("collection:%d", kind), kind, n, noise(n, 20))
			c.collectStatus(insert)
		}
		if step%100 != 99 {
			return nil
		}
		return scanFindsOnce(c, "counter", "log", "swap")
	})
	r.holds(keyf("counter"), fmt.Sprint(total))
	r.holds(keyf("log"), strings.Repeat("x", total))
	want(r, "successful adds", added.Load(), steps)
	want(r, "claims won", won.Load(), steps)
	want(r, "successful swaps", int64(r.holds(keyf("swap"), "").Flags), swapped.Load())
	for _, kind := range collectionTypes {
		want(r, "elements", r.attributes(keyf("collection:%d", kind)).Count, total)
	}
}

func scanFindsOnce(c client, keys ...string) error {
	visits := map[string]int{}
	visit := func(item *engine.Item) { visits[string(item.Key)]++ }
	for cursor, _ := c.Scan(0, 10, visit); cursor != 0; {
		cursor, _ = c.Scan(cursor, 10, visit)
	}
	for _, key := range keys {
		if visits[key] != 1 {
			return fmt.Errorf("a scan visited %q %d times", key, visits[key])
		}
	}
	return nil
}

// concurrentEviction mixes every kind of call on a full engine. A value is made
// from its flags and an element from its bkey, so any reader can verify them.
func concurrentEviction(r *rig) {
	seed := seeds(r.t, 1)[0]
	r.flood(3000, 2*smallMemory)
	r.together(6000, func(c client, worker, step int) error {
		random := rand.New(rand.NewPCG(seed+uint64(worker), uint64(step)))
		key, n := keyf("p%d:%d", random.IntN(4), random.IntN(500)), random.Uint32()
		switch choice := random.IntN(100); {
		case choice < 40:
			req := engine.Request{Key: key, Flags: n, Expiry: epoch + engine.Time(step/100+random.IntN(60))}
			if _, status := c.store(req, valueFor(n, 17)); status != engine.OK {
				return fmt.Errorf("store: %v", status)
			}
		case choice < 75:
			if item, value, status := c.get(engine.Request{Key: key}); status == engine.OK && value != digest(valueFor(item.Flags, 17)) {
				return fmt.Errorf("%q holds %q, which nobody stored", key, value)
			}
		case choice < 80:
			c.Delete(&engine.Request{Key: key}, new(engine.Item))
		case choice < 95:
			return growAndVerifyTree(c, keyf("p%d:tree", n%4), n)
		default:
			r.engine.Tick(epoch + engine.Time(step/100))
			r.engine.Stats()
			c.Prefetch([][]byte{key})
			c.Maintain(worker, workers)
		}
		if step == 4000+100*worker {
			r.engine.FlushPrefix(engine.PrefixOf(key))
		}
		if step == 5500 {
			r.engine.Flush()
		}
		return nil
	})
	r.withinLimit()
}

// valueFor returns a value of less than 2^bits bytes that depends only on n.
func valueFor(n, bits uint32) []byte { return noise(uint64(n), int(n>>8%(2<<(n%bits)))) }

func growAndVerifyTree(c client, key []byte, n uint32) error {
	insert, _ := adding(key, engine.BTree, uint64(n), valueFor(n, 13))
	insert.Op, insert.Attrs.MaxCount = engine.OpUpsert, 40
	if status := c.collectStatus(insert); status != engine.OK && status != engine.OutOfRange {
		return fmt.Errorf("insert: %v", status)
	}
	read := tree(engine.OpRead, uint64(n), 0)
	read.Key, read.Remove = key, n%8 == 0
	result, _ := c.collect(read)
	for _, e := range c.borrowElements(result.Elements, 0)() {
		if e.Value != digest(valueFor(uint32(e.number()), 13)) {
			return fmt.Errorf("element %d of %q holds %q", e.number(), key, e.Value)
		}
	}
	return nil
}
