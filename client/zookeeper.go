package client

import (
	"context"
	"errors"
	"fmt"
	"os"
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

// runSession follows the lists until the session is lost. It also gives up on one
// that cannot reconnect, since an ensemble that lost its data never says it has expired.
func (w *watcher) runSession() error {
	s, err := openSession(w.router.life, w.cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	defer context.AfterFunc(w.router.life, s.Close)() // Closing fails a request that waits.
	for failingSince := time.Now(); ; {
		var retry <-chan time.Time
		switch err := w.refresh(s); {
		case err == nil:
			failingSince = time.Time{}
		case s.Expired():
			return zk.ErrSessionExpired
		case errors.Is(err, zookeeper.ErrNoService) && !w.running:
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
		case <-s.Changes():
		}
	}
}

func (w *watcher) refresh(s *session) error {
	if !s.Connected() {
		return zk.ErrNoServer
	}
	list, err := s.read()
	if err != nil {
		return err
	}
	if !w.running && time.Since(s.opened) < settleTime {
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

// A session is the client's view of one ZooKeeper session.
type session struct {
	*zookeeper.Session
	cfg          *Config
	stateChanged chan struct{}
	opened       time.Time

	root       zookeeper.Root // Empty until the service is found.
	registered bool
}

func openSession(ctx context.Context, cfg *Config) (s *session, err error) {
	stateChanged := make(chan struct{}, 1)
	s = &session{cfg: cfg, stateChanged: stateChanged}
	s.Session, err = zookeeper.Connect(ctx, zookeeper.Config{
		Servers: cfg.ZooKeeper, SessionTimeout: cfg.SessionTimeout, RetryFor: cfg.SessionTimeout,
		Log: func(message string) { cfg.Logger.Warn(message) },
		OnState: func(zk.State, string, time.Duration) {
			select {
			case stateChanged <- struct{}{}:
			default:
			}
		},
	})
	s.opened = time.Now()
	return s, err
}

// read returns the lists, and leaves a watch on each.
func (s *session) read() (list listing, err error) {
	if s.root == "" {
		if s.root, err = s.FindRoot(s.cfg.Service); err != nil {
			return list, err
		}
	}
	list.replicated = s.root == zookeeper.Replicated
	// A joiner enters the cache list before it leaves the alter list, so reading
	// the alter list first cannot miss it in both.
	if err := s.readMigration(&list); err != nil && !errors.Is(err, zk.ErrNoNode) {
		return list, err
	}
	list.members, _, err = s.readMembers(s.root.CacheList(s.cfg.Service))
	if errors.Is(err, zk.ErrNoNode) {
		err = zookeeper.ErrNoService
	}
	return list, err
}

func (s *session) readMigration(list *listing) error {
	names, _, err := s.WatchChildren(s.root.CloudStat(s.cfg.Service))
	announced, ok := zookeeper.ParseCloudStat(names)
	if !ok || announced.State == zookeeper.Begin {
		return err
	}
	list.altering, list.migrationID, err = s.readMembers(s.root.AlterList(s.cfg.Service))
	list.joining = err == nil && announced.Type == zookeeper.Join
	return err
}

func (s *session) readMembers(path string) (members []zookeeper.Member, listID int64, err error) {
	list, err := s.WatchList(s.root, path)
	for _, malformed := range list.Malformed {
		s.cfg.Logger.Warn("ignoring a znode", "error", malformed)
	}
	return list.Sorted(), list.ID, err
}

// register enters the client list. That is a courtesy to operators, so a failure
// only means another try at the next change.
func (s *session) register(started time.Time) {
	if s.registered {
		return
	}
	me := zookeeper.Client{
		PoolSize: s.cfg.Connections, Language: "go", Version: clientVersion, Started: started, Session: s.SessionID(),
	}
	me.Hostname, _ = os.Hostname()
	me.IP = s.LocalIP()
	_, err := s.Create(s.root.ClientList(s.cfg.Service)+"/"+me.Name(), nil, zk.FlagEphemeral, zookeeper.OpenACL)
	s.registered = err == nil || errors.Is(err, zk.ErrNodeExists)
	if !s.registered {
		s.cfg.Logger.Warn("cannot enter the client list", "error", err)
	}
}
