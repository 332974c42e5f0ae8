package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const (
	// clientVersion appears in the client list, for operators.
	clientVersion = "1"

	zkRetryDelay = 200 * time.Millisecond
	// settleTime is how long a new client waits for every group to show a master.
	// Starting in the middle of a switchover would leave that group off the ring.
	settleTime = 2 * time.Second
)

var errNoService = errors.New("no such service")

// A watcher feeds ZooKeeper's lists to the router. While ZooKeeper is away the
// router keeps the last ones.
type watcher struct {
	router  *router
	cfg     *Config
	started time.Time
	ready   chan error // Takes the outcome of the first reading.
	running bool       // The first reading has been applied.
}

// watchZooKeeper starts r's watcher and waits for its first list.
func watchZooKeeper(ctx context.Context, r *router) error {
	w := &watcher{router: r, cfg: r.cfg, started: time.Now(), ready: make(chan error, 1)}
	r.watcher.Go(w.run)
	ctx, cancel := context.WithTimeout(ctx, r.cfg.SessionTimeout+settleTime)
	defer cancel()
	var err error
	select {
	case err = <-w.ready:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return unavailable(fmt.Errorf("service %q in ZooKeeper at %v: %w", r.cfg.Service, r.cfg.ZooKeeper, err))
	}
	return nil
}

func (w *watcher) run() {
	for life := w.router.life; ; {
		err := w.runSession()
		if life.Err() != nil {
			return
		}
		if !w.running {
			w.ready <- err
			return
		}
		w.cfg.Logger.Warn("starting a new ZooKeeper session", "error", err)
		if sleep(life, zkRetryDelay) != nil {
			return
		}
	}
}

// runSession follows the lists until the session is lost. Each session has a new
// zk.Conn, which resolves names afresh and can join an ensemble that lost its data.
func (w *watcher) runSession() error {
	s, err := openSession(w.cfg)
	if err != nil {
		return err
	}
	defer s.conn.Close()
	defer context.AfterFunc(w.router.life, s.conn.Close)() // Interrupts a request.
	for failingSince := time.Now(); ; {
		var retry <-chan time.Time
		switch err := w.refresh(s); {
		case err == nil:
			failingSince = time.Time{}
		case s.expired.Load():
			return zk.ErrSessionExpired
		case errors.Is(err, errNoService) && !w.running:
			return err
		case !failingSince.IsZero() && time.Since(failingSince) > w.cfg.SessionTimeout+settleTime:
			return err
		default:
			if failingSince.IsZero() {
				failingSince = time.Now()
			}
			retry = time.After(zkRetryDelay)
		}
		select {
		case <-w.router.life.Done():
			return ErrClosed
		case <-retry:
		case <-s.stateChanged:
		case <-s.cacheList.fired:
			s.cacheList.fired = nil
		case <-s.cloudStat.fired:
			s.cloudStat.fired = nil
		case <-s.alterList.fired:
			s.alterList.fired = nil
		}
	}
}

func (w *watcher) refresh(s *session) error {
	if s.expired.Load() || s.conn.State() != zk.StateHasSession {
		return zk.ErrNoServer
	}
	list, err := s.read()
	if err != nil {
		return err
	}
	if !w.running && time.Since(w.started) < settleTime {
		for name, shape := range shapesOf(list.members) {
			if shape == nil {
				return fmt.Errorf("group %s has no master", name)
			}
		}
	}
	w.router.update(list)
	s.register(w.started)
	if !w.running {
		w.running = true
		w.ready <- nil
	}
	return nil
}

// A session is one ZooKeeper session and its watches.
type session struct {
	cfg          *Config
	conn         *zk.Conn
	stateChanged chan struct{}
	expired      atomic.Bool
	localIP      atomic.Value // A string.

	root                            zookeeper.Root // Empty until the service is found.
	registered                      bool
	cacheList, cloudStat, alterList watch
}

func openSession(cfg *Config) (*session, error) {
	s := &session{cfg: cfg, stateChanged: make(chan struct{}, 1)}
	var err error
	s.conn, _, err = zk.Connect(cfg.ZooKeeper, cfg.SessionTimeout, zk.WithDialer(s.dial), zk.WithEventCallback(s.notice),
		zk.WithLogger(slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn)), zk.WithLogInfo(false))
	return s, err
}

func (s *session) dial(network, addr string, timeout time.Duration) (net.Conn, error) {
	c, err := net.DialTimeout(network, addr, timeout)
	if err == nil {
		ip, _, _ := net.SplitHostPort(c.LocalAddr().String())
		s.localIP.Store(ip)
	}
	return c, err
}

func (s *session) notice(e zk.Event) {
	if e.Type != zk.EventSession {
		return
	}
	if e.State == zk.StateExpired {
		s.expired.Store(true)
	}
	select {
	case s.stateChanged <- struct{}{}:
	default:
	}
}

func (s *session) findRoot() error {
	for _, root := range []zookeeper.Root{zookeeper.Replicated, zookeeper.Plain} {
		if found, _, err := s.conn.Exists(root.CacheList(s.cfg.Service)); err != nil {
			return err
		} else if found {
			s.root = root
			return nil
		}
	}
	return errNoService
}

// read returns the lists, and leaves a watch on each.
func (s *session) read() (list listing, err error) {
	if s.root == "" {
		if err := s.findRoot(); err != nil {
			return list, err
		}
	}
	list.replicated = s.root == zookeeper.Replicated
	// A joiner enters the cache list before it leaves the alter list, so reading
	// the alter list first cannot miss it in both.
	if err := s.readMigration(&list); err != nil {
		return list, err
	}
	names, stat, err := s.cacheList.children(s.conn, s.root.CacheList(s.cfg.Service))
	if err == nil && stat == nil {
		err = errNoService
	}
	list.members = s.parseMembers(names)
	return list, err
}

func (s *session) readMigration(list *listing) error {
	names, _, err := s.cloudStat.children(s.conn, s.root.CloudStat(s.cfg.Service))
	announced, ok := zookeeper.ParseCloudStat(names)
	if !ok || announced.State == zookeeper.Begin {
		return err
	}
	names, stat, err := s.alterList.children(s.conn, s.root.AlterList(s.cfg.Service))
	if stat != nil {
		list.altering, list.joining, list.migrationID = s.parseMembers(names), announced.Type == zookeeper.Join, stat.Czxid
	}
	return err
}

func (s *session) parseMembers(names []string) (members []zookeeper.Member) {
	for _, name := range names {
		if m, err := s.root.ParseMember(name); err != nil {
			s.cfg.Logger.Warn("ignoring a znode", "error", err)
		} else {
			members = append(members, m)
		}
	}
	return members
}

// register enters the client list. That is a courtesy to operators, so a failure
// only means another try at the next change.
func (s *session) register(started time.Time) {
	if s.registered {
		return
	}
	me := zookeeper.Client{
		PoolSize: s.cfg.Connections, Language: "go", Version: clientVersion, Started: started, Session: s.conn.SessionID(),
	}
	me.Hostname, _ = os.Hostname()
	me.IP, _ = s.localIP.Load().(string)
	_, err := s.conn.Create(s.root.ClientList(s.cfg.Service)+"/"+me.Name(), nil, zk.FlagEphemeral, zk.WorldACL(zk.PermAll))
	if s.registered = err == nil || errors.Is(err, zk.ErrNodeExists); !s.registered {
		s.cfg.Logger.Warn("cannot enter the client list", "error", err)
	}
}

// A watch is set again only after it fires, since the library keeps a channel
// for every request until then.
type watch struct{ fired <-chan zk.Event }

// children lists path and watches it. If it is missing, the stat is nil and the
// watch fires when it is created.
func (w *watch) children(conn *zk.Conn, path string) (names []string, stat *zk.Stat, err error) {
	if w.fired != nil {
		names, stat, err = conn.Children(path)
	} else {
		names, stat, w.fired, err = conn.ChildrenW(path)
	}
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil, w.awaitCreation(conn, path)
	}
	if err != nil {
		return nil, nil, err
	}
	return names, stat, nil
}

func (w *watch) awaitCreation(conn *zk.Conn, path string) error {
	if w.fired != nil {
		return nil
	}
	found, _, fired, err := conn.ExistsW(path)
	if found {
		return fmt.Errorf("%s appeared while it was being read", path)
	}
	w.fired = fired
	return err
}
