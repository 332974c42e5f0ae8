package zookeeper

import (
	"errors"
	"maps"
	"slices"
)

// ErrNoService says that neither layout has a cache list for a service.
var ErrNoService = errors.New("no such service")

// FindRoot returns the layout that has the service. Like the Java client it
// prefers the replicated one.
func (s *Session) FindRoot(service string) (Root, error) {
	for _, root := range []Root{Replicated, Plain} {
		if found, _, err := s.Exists(root.CacheList(service)); err != nil {
			return "", err
		} else if found {
			return root, nil
		}
	}
	return "", ErrNoService
}

// A List is a cache list or an alter list.
type List struct {
	// Members is keyed by the name of each one's znode.
	Members map[string]Member
	// Malformed explains each name that was left out.
	Malformed []error
	// ID differs for a list that was deleted and created again.
	ID int64
	// Version counts the changes to its members.
	Version uint64
}

// Sorted returns the members by group, masters first, and then by address.
func (l List) Sorted() (members []Member) {
	for _, name := range slices.Sorted(maps.Keys(l.Members)) {
		members = append(members, l.Members[name])
	}
	return members
}

// WatchList reads the list at a path under root, as [Watcher.WatchChildren] does.
func (w *Watcher) WatchList(root Root, path string) (List, error) {
	names, stat, err := w.WatchChildren(path)
	if err != nil {
		return List{}, err
	}
	list := List{Members: make(map[string]Member, len(names)), ID: stat.Czxid, Version: uint64(stat.Cversion)}
	for _, name := range names {
		if member, err := root.ParseMember(name); err == nil {
			list.Members[name] = member
		} else {
			list.Malformed = append(list.Malformed, err)
		}
	}
	return list, nil
}
