package study

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/bench/internal/server"
)

// A service is what one cluster or group of a study is called in ZooKeeper.
type service struct {
	name string
	// addresses are those of its nodes, by which their entries in the log of joins are found.
	addresses []string
}

// newService makes up a name. The service of an earlier run would wait for its nodes.
func newService() *service { return &service{name: "quiver-bench-" + rand.Text()} }

// commandIn returns the command of a service's nodes.
func (lab *Lab) commandIn(s *service) server.Command {
	return lab.Servers[0].With("--zookeeper", lab.ZooKeeper, "--service", s.name)
}

// removeService deletes the znodes of a service whose nodes have stopped. It also runs
// after an interrupt. A failure does not spoil the figures, so it is only noted.
func (lab *Lab) removeService(s *service) {
	const sessionTimeout = 10 * time.Second
	conn, _, err := zk.Connect(strings.Split(lab.ZooKeeper, ","), sessionTimeout, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err == nil {
		defer conn.Close()
		defer time.AfterFunc(lab.Timeout, conn.Close).Stop() // This fails the requests that wait.
		err = errors.Join(s.removeUnder(conn, "/arcus"), s.removeUnder(conn, "/arcus_repl"))
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "cannot remove the znodes of %s: %v\n", s.name, err)
	}
}

// removeUnder leaves the parents that all services share.
func (s *service) removeUnder(conn *zk.Conn, root string) error {
	exists, list, err := conn.Exists(root + "/cache_list/" + s.name)
	if !exists {
		return err
	}
	err = eachChild(conn, root+"/cache_server_log", func(day string) error {
		return eachChild(conn, day, func(entry string) error { return s.removeLogEntry(conn, entry, list.Czxid) })
	})
	return errors.Join(err, eachChild(conn, root, func(parent string) error { return removeTree(conn, parent+"/"+s.name) }))
}

// removeLogEntry spares an entry that is older than the service, since another server had the address then.
func (s *service) removeLogEntry(conn *zk.Conn, entry string, serviceZxid int64) error {
	name := entry[strings.LastIndexAny(entry, "/^")+1:] // In a group, the address follows the group and the role.
	if !slices.ContainsFunc(s.addresses, func(address string) bool { return strings.HasPrefix(name, address+"-") }) {
		return nil
	}
	if exists, stat, err := conn.Exists(entry); !exists || stat.Czxid < serviceZxid {
		return err
	}
	return removeTree(conn, entry)
}

func removeTree(conn *zk.Conn, path string) error {
	const anyVersion = -1
	if err := eachChild(conn, path, func(child string) error { return removeTree(conn, child) }); err != nil {
		return err
	}
	if err := conn.Delete(path, anyVersion); !errors.Is(err, zk.ErrNoNode) {
		return err
	}
	return nil
}

// eachChild visits the paths of a znode's children. A missing znode has none.
func eachChild(conn *zk.Conn, path string, visit func(child string) error) error {
	names, _, err := conn.Children(path)
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	for _, name := range names {
		err = errors.Join(err, visit(path+"/"+name))
	}
	return err
}
