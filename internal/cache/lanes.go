package cache

import (
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/quiver-cache/quiver/internal/record"
)

const (
	// maxLanes is about as many as one source's goroutine can keep busy.
	maxLanes = 4
	// A lane with fewer than parallelBytes of records is not worth waking a thread for.
	parallelBytes = 8 << 10
)

// lanes apply one stream on several goroutines, since one could not keep up with what
// several workers write at the source. A key keeps to one lane, so its records stay in order.
type lanes struct {
	all  []*lane
	seed maphash.Seed
	// current has the latest key.
	current *lane
}

type lane struct {
	*record.Applier
	queued []byte
	err    error
}

func (c *Cache) newLanes() *lanes {
	l := &lanes{seed: maphash.MakeSeed()}
	for range min(max(c.config.Workers, 1), maxLanes) {
		l.all = append(l.all, &lane{Applier: record.NewApplier(c.engine, c.newBlockingHandle())})
	}
	l.current = l.all[0]
	return l
}

// queue copies a record. One without a key follows the record before it.
func (l *lanes) queue(key, record []byte) {
	if key != nil {
		l.current = l.all[maphash.Bytes(l.seed, key)%uint64(len(l.all))]
	}
	l.current.queued = append(l.current.queued, record...)
}

// apply returns once all that is queued has been applied.
func (l *lanes) apply() (err error) {
	var applying sync.WaitGroup
	own := make([]*lane, 0, maxLanes)
	for _, each := range l.all {
		if each != l.current && len(each.queued) >= parallelBytes {
			applying.Go(each.apply)
		} else {
			own = append(own, each)
		}
	}
	for _, each := range own {
		each.apply()
	}
	applying.Wait()
	for _, each := range l.all {
		err = errors.Join(err, each.err)
	}
	return err
}

func (l *lane) apply() { l.err, l.queued = l.Apply(l.queued), l.queued[:0] }

func (l *lanes) each(do func(*record.Applier)) {
	for _, each := range l.all {
		do(each.Applier)
	}
}

func (l *lanes) inItem() bool { return slices.ContainsFunc(l.all, (*lane).InItem) }
