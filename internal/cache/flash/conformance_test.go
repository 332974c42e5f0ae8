package flash

import (
	"bytes"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/enginetest"
	"github.com/quiver-cache/quiver/internal/cache/flash/flashtest"
)

// tiered is an engine with a tier, as one engine. Its handles drive the mover, which takes every value that it finds.
type tiered struct {
	engine.Engine
	rig   *rig
	mu    sync.Mutex
	calls int
}

func buildTiered(t *testing.T, faults flashtest.Faults, bytes int64, moved *int64) func(engine.Config) (engine.Engine, error) {
	return func(config engine.Config) (engine.Engine, error) {
		r := build(t, func(s *settings) {
			s.engine, s.bytes, s.disk, s.MinBytes = config, bytes, flashtest.NewDisk(faults, uint64(*moved)), 0
		}).start()
		t.Cleanup(func() { *moved += r.Stats().ItemsRead })
		return &tiered{Engine: r.engine, rig: r}, nil
	}
}

func (e *tiered) NewHandle() engine.Handle { return &tieredHandle{e.rig.NewHandle(), e} }

func (e *tiered) Close() error { return errors.Join(e.rig.Close(), e.Engine.Close()) }

func (e *tiered) stir() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.calls++
	if m := e.rig.mover; e.calls%16 == 0 || e.calls < 64 {
		e.rig.passed.Add(int64(time.Second))
		m.step()
		if m.mayWrite(m.elapsed()) && m.hasRoom(m.wantedBytes, rescueRegions) {
			for range e.Parts() {
				m.handle.PickCold(engine.Cold{MinIdle: -1, MaxBytes: mib}, m.visit)
			}
			m.moveOut()
		}
	}
}

type tieredHandle struct {
	*Handle
	engine *tiered
}

func (h *tieredHandle) Allocate(req *engine.Request, size int, draft *engine.Draft) engine.Status {
	h.engine.stir()
	return h.Handle.Allocate(req, size, draft)
}

func (h *tieredHandle) Put(req *engine.Request, value []byte, item *engine.Item) engine.Status {
	h.engine.stir()
	return h.Handle.Put(req, value, item)
}

// Maintain includes the mover's part in reaching a lowered limit.
func (h *tieredHandle) Maintain(part, parts int) bool {
	if r := h.engine.rig; r.engine.Tiers().Excess > 0 && !r.options.NoEviction {
		h.engine.stir()
		return true
	}
	return h.Handle.Maintain(part, parts)
}

// Scan gives the values of stubs too.
func (h *tieredHandle) Scan(cursor uint64, count int, visit func(*engine.Item)) (next uint64, reclaimed int) {
	var stubs [][]byte
	next, reclaimed = h.Handle.Scan(cursor, count, func(item *engine.Item) {
		if item.At == 0 {
			visit(item)
		} else {
			stubs = append(stubs, bytes.Clone(item.Key))
		}
	})
	for _, key := range stubs {
		var item engine.Item
		if h.Get(&engine.Request{Key: key, Options: engine.Peek}, &item) == engine.OK {
			pin := item.Pin
			item.Key, item.Pin = key, 0
			visit(&item)
			h.Release(pin)
		}
	}
	return next, reclaimed
}

func requireReads(t *testing.T) *int64 {
	read := new(int64)
	t.Cleanup(func() {
		if *read < 100 && !t.Failed() {
			t.Errorf("only %d values were read from flash", *read)
		}
	})
	return read
}

func TestConformance(t *testing.T) {
	t.Parallel()
	enginetest.Run(t, buildTiered(t, flashtest.Harmless, 2*mib, requireReads(t)))
}
