package cache

import (
	"context"
	"runtime"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

// A step of a sweep makes sweepScans calls of the engine, each for about sweepItems items under one lock.
const sweepScans, sweepItems = 8, 32

// sweeper deletes chosen keys, in short steps. It chooses with no lock held.
type sweeper struct {
	handle engine.Handle
	cursor uint64

	names []byte
	keys  [][]byte
	req   engine.Request
	item  engine.Item
}

// step reports whether it has come to the end of the cache. The next one starts again.
func (s *sweeper) step(doomed func(key []byte) bool) (ended bool) {
	note := func(item *engine.Item) {
		s.names = append(s.names, item.Key...)
		s.keys = append(s.keys, s.names[len(s.names)-len(item.Key):])
	}
	for range sweepScans {
		s.names, s.keys = s.names[:0], s.keys[:0]
		s.cursor, _ = s.handle.Scan(s.cursor, sweepItems, note)
		for _, key := range s.keys {
			if doomed(key) {
				s.remove(key)
			}
		}
		if s.cursor == 0 {
			return true
		}
	}
	return false
}

func (s *sweeper) remove(key []byte) {
	s.req = engine.Request{Key: key, Options: engine.AnyType}
	s.handle.Delete(&s.req, &s.item)
}

// DropKeys deletes every key that is doomed, and that exists throughout the call. In a group
// it returns once the replicas have done so too, and fails unless the member leads throughout.
func (c *Cache) DropKeys(ctx context.Context, doomed func(key []byte) bool) error {
	t, err := c.currentTerm()
	if err != nil {
		return err
	}
	if err := t.drop(ctx, doomed); err != nil {
		return err
	}
	return t.confirm(ctx, record.BoundOf(c.engine))
}

func (t term) drop(ctx context.Context, doomed func(key []byte) bool) (err error) {
	s := sweeper{handle: t.cache.engine.NewHandle()}
	for ended := false; !ended && err == nil; runtime.Gosched() { // Otherwise it is preempted, perhaps with a lock.
		err = t.write(ctx, func() error {
			ended = s.step(doomed)
			return nil
		})
	}
	return err
}
