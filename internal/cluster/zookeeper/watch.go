package zookeeper

import (
	"errors"
	"sync"

	"github.com/go-zookeeper/zk"
)

// A watch is on a znode's children, or else on its data and existence.
type watch struct {
	path     string
	children bool
}

// A Watcher reads and watches znodes for one goroutine. Every [Session] has one of its own.
type Watcher struct {
	session *Session
	changes chan struct{}
	// watches has a key for each watch that is set and has not fired.
	watches sync.Map
}

// NewWatcher returns another watcher, which lasts as long as the session.
func (s *Session) NewWatcher() *Watcher {
	w := &Watcher{session: s, changes: make(chan struct{}, 1)}
	s.watchers.Store(w, nil)
	return w
}

func (s *Session) eachWatcher(visit func(*Watcher)) {
	for w := range s.watchers.Range {
		visit(w.(*Watcher))
	}
}

// Changes is signalled when something that is watched may have changed. One
// goroutine receives from it, and reads again whatever it no longer watches.
func (w *Watcher) Changes() <-chan struct{} { return w.changes }

func (w *Watcher) noteWatchEvent(event zk.Event) {
	if event.Type != zk.EventNodeChildrenChanged {
		w.watches.Delete(watch{event.Path, false})
	}
	if event.Type != zk.EventNodeCreated && event.Type != zk.EventNodeDataChanged {
		w.watches.Delete(watch{event.Path, true})
	}
	signal(w.changes)
}

// resetWatches has everything read again after a reconnection. The library does
// restore its watches, but relative to the last reply that it has seen. That may be
// newer than a change made during the outage, which is then never reported.
func (w *Watcher) resetWatches() {
	w.watches.Clear()
	signal(w.changes)
}

// readWatched sets a watch only if it is not set, since the library keeps a channel
// for each request until the znode changes. The watch is noted before the request,
// so that an event which follows the reply at once is not missed.
func (w *Watcher) readWatched(key watch, read, readAndWatch func() error) error {
	if _, set := w.watches.LoadOrStore(key, nil); set {
		return read()
	}
	err := readAndWatch()
	if err != nil {
		w.watches.Delete(key)
	}
	return err
}

// WatchesData reports whether the last WatchData of path still holds.
func (w *Watcher) WatchesData(path string) bool {
	_, set := w.watches.Load(watch{path, false})
	return set
}

// WatchesChildren reports whether the last WatchChildren of path still holds.
func (w *Watcher) WatchesChildren(path string) bool {
	_, set := w.watches.Load(watch{path, true})
	return set
}

// WatchData reads a znode, and watches it if it exists.
func (w *Watcher) WatchData(path string) (data []byte, stat *zk.Stat, err error) {
	err = w.readWatched(watch{path, false},
		func() (err error) { data, stat, err = w.session.Get(path); return err },
		func() (err error) { data, stat, _, err = w.session.GetW(path); return err })
	return data, stat, err
}

// WatchExists watches a znode, whether or not it exists.
func (w *Watcher) WatchExists(path string) (exists bool, stat *zk.Stat, err error) {
	err = w.readWatched(watch{path, false},
		func() (err error) { exists, stat, err = w.session.Exists(path); return err },
		func() (err error) { exists, stat, _, err = w.session.ExistsW(path); return err })
	return exists, stat, err
}

// WatchChildren lists a znode's children and watches them. If the znode is missing,
// it returns zk.ErrNoNode and watches for its creation.
func (w *Watcher) WatchChildren(path string) (names []string, stat *zk.Stat, err error) {
	err = w.readWatched(watch{path, true},
		func() (err error) { names, stat, err = w.session.Children(path); return err },
		func() (err error) { names, stat, _, err = w.session.ChildrenW(path); return err })
	if !errors.Is(err, zk.ErrNoNode) {
		return names, stat, err
	}
	created, _, err := w.WatchExists(path)
	if err != nil {
		return nil, nil, err
	}
	if created {
		signal(w.changes)
	}
	return nil, nil, zk.ErrNoNode
}
