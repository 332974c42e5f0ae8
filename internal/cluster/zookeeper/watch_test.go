//go:build integration

package zookeeper

import (
	"errors"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

func TestChangesFollowsAListThroughItsCreationAndAReconnection(t *testing.T) {
	server := zktest.Start(t)
	admin, proxy, path := server.Connect(), zktest.NewProxy(t, server.Addr), Plain.CacheList("s")
	s, err := Connect(t.Context(), Config{Servers: []string{proxy.Addr}, SessionTimeout: time.Minute})
	must.Succeed(t, err)
	defer s.Close()
	if _, err := s.WatchList(Plain, path); !errors.Is(err, zk.ErrNoNode) {
		t.Fatalf("a missing list gave %v", err)
	}
	after := func(what string, change func(), members, malformed int) {
		t.Helper()
		change()
		select {
		case <-s.Changes():
		case <-time.After(30 * time.Second):
			t.Fatalf("no signal after %s", what)
		}
		if s.WatchesChildren(path) {
			t.Errorf("the old reading still holds after %s", what)
		}
		list, err := s.WatchList(Plain, path)
		if err != nil || len(list.Members) != members || len(list.Malformed) != malformed || !s.WatchesChildren(path) {
			t.Fatalf("after %s: %+v, error %v", what, list, err)
		}
	}
	after("its creation", func() { zktest.Create(t, admin, path) }, 0, 0)
	after("a join", func() { zktest.Create(t, admin, path+"/127.0.0.1:1-a") }, 1, 0)
	after("a reconnection", func() { proxy.Cut(); proxy.Restore() }, 1, 0)
	after("a stray znode", func() { zktest.Create(t, admin, path+"/junk") }, 1, 1)
}
