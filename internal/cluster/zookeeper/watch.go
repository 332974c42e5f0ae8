package zookeeper

import (
	"errors"

	"github.com/go-zookeeper/zk"
)

// A watch is on a znode's children, or else on its data and existence.
type watch struct {
	path     string
	children bool
}

// Changes is signalled when something that is watched may have changed. One
// goroutine receives from it, and reads again whatever it no longer watches.
func (s *Session) Changes() <-chan struct{} { return s.changes }

func (s *Session) noteWatchEvent(event zk.Event) {
	if event.Type != zk.EventNodeChildrenChanged {
		s.watches.Delete(watch{event.Path, false})
	}
	if event.Type != zk.EventNodeCreated && event.Type != zk.EventNodeDataChanged {
		s.watches.Delete(watch{event.Path, true})
	}
	signal(s.changes)
}

// resetWatches has everything read again after a reconnection. The library does
// restore its watches, but relative to the last reply that it has seen. That may be
// newer than a change made during the outage, which is then never reported.
func (s *Session) resetWatches() {
	s.watches.Clear()
	signal(s.changes)
}

// readWatched sets a watch only if it is not set, since the library keeps a channel
// for each request until the znode changes. The watch is noted before the request,
// so that an event which follows the reply at once is not missed.
func (s *Session) readWatched(w watch, read, readAndWatch func() error) error {
	if _, set := s.watches.LoadOrStore(w, nil); set {
		return read()
	}
	err := readAndWatch()
	if err != nil {
		s.watches.Delete(w)
	}
	return err
}

// WatchesData reports whether the last WatchData of path still holds.
func (s *Session) WatchesData(path string) bool {
	_, set := s.watches.Load(watch{path, false})
	return set
}

// WatchesChildren reports whether the last WatchChildren of path still holds.
func (s *Session) WatchesChildren(path string) bool {
	_, set := s.watches.Load(watch{path, true})
	return set
}

// WatchData reads a znode, and watches it if it exists.
func (s *Session) WatchData(path string) (data []byte, stat *zk.Stat, err error) {
	err = s.readWatched(watch{path, false},
		func() (err error) { data, stat, err = s.Get(path); return err },
		func() (err error) { data, stat, _, err = s.GetW(path); return err })
	return data, stat, err
}

// WatchExists watches a znode, whether or not it exists.
func (s *Session) WatchExists(path string) (exists bool, stat *zk.Stat, err error) {
	err = s.readWatched(watch{path, false},
		func() (err error) { exists, stat, err = s.Exists(path); return err },
		func() (err error) { exists, stat, _, err = s.ExistsW(path); return err })
	return exists, stat, err
}

// WatchChildren lists a znode's children and watches them. If the znode is missing,
// it returns zk.ErrNoNode and watches for its creation.
func (s *Session) WatchChildren(path string) (names []string, stat *zk.Stat, err error) {
	err = s.readWatched(watch{path, true},
		func() (err error) { names, stat, err = s.Children(path); return err },
		func() (err error) { names, stat, _, err = s.ChildrenW(path); return err })
	if !errors.Is(err, zk.ErrNoNode) {
		return names, stat, err
	}
	created, _, err := s.WatchExists(path)
	if err != nil {
		return nil, nil, err
	}
	if created {
		signal(s.changes)
	}
	return nil, nil, zk.ErrNoNode
}
