package server

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/process"
	"github.com/quiver-cache/quiver/internal/process/logging"
	"github.com/quiver-cache/quiver/internal/process/version"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/security/certs"
	"github.com/quiver-cache/quiver/internal/snapshot"
)

// spareProcs keeps the listener, the log and the collector from waiting for a worker's slot.
const spareProcs = 2

// node is a server with the process around it.
type node struct {
	cfg    *config.Config
	log    zerolog.Logger
	users  *auth.Users
	certs  *certs.Store
	server *Server
	// account is nil without --group-login.
	account *auth.Account
	// These watch the files of users and account, and are nil when those are.
	usersFile, accountFile *auth.Watcher
	// These say whether the last reload of users or account has failed.
	usersFailed, accountFailed atomic.Bool
	// snapshot is nil without -e.
	snapshot *snapshot.File
	signals  process.Signals
	// notices wait until the start has succeeded, so that a failure is one line.
	notices []string
}

// Run serves until a signal, a client or the cluster ends that. It logs the notices
// once the start has succeeded. Its error has an exit code; see [process.ExitCode].
func Run(cfg *config.Config, notices []string, signals process.Signals) error {
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), cfg.Workers+spareProcs))
	log := logging.New(os.Stderr)
	defer log.Flush()

	n := &node{cfg: cfg, log: log.Logger, signals: signals, notices: notices}
	return n.run(log.Flush)
}

// run is a node's whole life.
func (n *node) run(flushLog func()) error {
	// Secrets are read while root may read them. Sockets are bound afterwards,
	// so that a unix socket belongs to the user, as with memcached.
	for _, step := range []func() error{n.loadSecrets, n.raiseLimits, n.dropRoot, n.checkDumpDir, n.placeListeners, n.openSnapshot, n.start} {
		if err := step(); errors.Is(err, errStopped) {
			return nil
		} else if err != nil {
			return err
		}
	}
	if !n.join(n.signals) {
		return n.stop()
	}
	n.announce()
	if process.IsDaemon() {
		flushLog()
		n.warn(process.Detach(n.cfg.Verbosity > 0), "cannot detach from the parent")
	}
	n.wait(n.signals)
	return n.stop()
}

func (n *node) raiseLimits() error {
	clients, wanted := uint64(n.cfg.MaxConnections), descriptorsFor(n.cfg, n.cfg.MaxConnections)
	switch allowed := process.RaiseDescriptorLimit(wanted); {
	case allowed < clients:
		return process.WithExitCode(process.ExitOSError,
			fmt.Errorf("-c %d needs %d open files but the limit is %d; raise it (ulimit -n) or lower -c", clients, wanted, allowed))
	case allowed < wanted:
		n.notices = append(n.notices,
			fmt.Sprintf("-c %d needs %d open files but the limit is %d, so fewer clients may fit", clients, wanted, allowed))
	}
	if n.cfg.Process.LockMemory {
		process.RaiseLockLimit()
	}
	if n.cfg.Process.CoreDumps {
		return process.RaiseCoreLimit()
	}
	return nil
}

func (n *node) dropRoot() error {
	if os.Getuid() != 0 && os.Geteuid() != 0 {
		return nil
	}
	if n.cfg.Process.User == "" {
		n.notices = append(n.notices, "running as root; use -u to become another user")
		return nil
	}
	if err := process.BecomeUser(n.cfg.Process.User); err != nil {
		return err
	}
	if n.cfg.Process.CoreDumps {
		return process.StayDumpable()
	}
	return nil
}

func (n *node) checkDumpDir() error {
	if n.cfg.DumpDir == "" {
		return nil
	}
	dir, err := os.OpenRoot(n.cfg.DumpDir)
	if err != nil {
		return process.WithExitCode(process.ExitUsage, fmt.Errorf("--dump-dir: %w", err))
	}
	return dir.Close()
}

func (n *node) start() (err error) {
	n.server, err = New(n.cfg, Options{Log: n.log, Users: n.users, Certs: n.certs, Account: n.account, Provision: heapLimiter(n.cfg)})
	if errors.Is(err, syscall.EADDRNOTAVAIL) && n.cfg.Cluster.ListenOnPublished {
		err = fmt.Errorf("%w; to publish an address that is not this host's, give -l too", err)
	}
	if errors.Is(err, ErrListen) {
		return process.WithExitCode(process.ExitOSError, err)
	}
	if errors.Is(err, certs.ErrNoClientUse) || errors.Is(err, cache.ErrFlash) {
		return process.WithExitCode(process.ExitUsage, err)
	}
	if errors.Is(err, cluster.ErrJoin) {
		return markClusterError(err)
	}
	if err != nil {
		return err
	}
	n.exportReloads()
	if n.cfg.Process.LockMemory {
		n.warn(process.LockMemory(), "-k: memory is not locked; it needs CAP_IPC_LOCK or ulimit -l unlimited")
	}
	if err := n.load(); err != nil {
		return errors.Join(err, n.server.Stop())
	}
	if err := n.server.Start(); err != nil {
		return process.WithExitCode(process.ExitOSError, errors.Join(err, n.server.Stop()))
	}
	return nil
}

// announce tells the log, the files and systemd that the server is up. As with
// memcached, a file that cannot be written does not stop it.
func (n *node) announce() {
	for _, notice := range n.notices {
		n.log.Warn().Msg(notice)
	}
	n.warnOfMemory()
	n.warnOfCredentials()
	if n.certs != nil {
		n.warn(n.certs.CheckDates(), "clients that verify the certificate will refuse it")
	}
	if path := n.cfg.Process.PIDFile; path != "" {
		n.warn(process.WritePIDFile(path), "cannot write the pid file")
	}
	if path := n.cfg.Process.PortFile; path != "" {
		n.warn(process.WritePortFile(path, n.server.Addrs()), "cannot write the port file")
	}
	var addresses []string
	for _, addr := range n.server.Addrs() {
		addresses = append(addresses, addr.Network()+" "+addr.String())
	}
	n.log.Info().Str("version", version.String()).Strs("listen", addresses).Int("workers", n.cfg.Workers).
		Int64("memory_mib", n.cfg.Limits.MemoryBytes>>20).Msg("ready")
	n.warn(process.NotifyReady(), "cannot notify systemd")
}

// wait returns when the server should stop.
func (n *node) wait(signals process.Signals) {
	// Reloads wait for the disk, which must not delay a stop.
	go n.keepSecretsCurrent(signals)
	n.waitFor(nil, signals)
}

// waitFor reports false if the server should stop before the event has come.
func (n *node) waitFor(event <-chan struct{}, signals process.Signals) bool {
	select {
	case <-event:
		return true
	case <-n.clusterFailed():
	case signal := <-signals.Stop:
		n.log.Info().Stringer("signal", signal).Msg("stopping")
	case <-n.server.ShutdownRequested():
		n.log.Info().Msg("stopping on request")
	}
	return false
}

func (n *node) stop() error {
	n.warn(process.NotifyStopping(), "cannot notify systemd")
	err := n.leave()
	if !errors.Is(err, cluster.ErrStuck) { // Stop would wait for the stuck worker.
		err = errors.Join(err, n.stopServer(err))
	}
	if path := n.cfg.Process.PIDFile; path != "" {
		n.warn(process.RemovePIDFile(path), "cannot remove the pid file")
	}
	return err
}

func (n *node) warnOfMemory() {
	limit := n.cfg.Limits.MemoryBytes
	if available, owner := process.AvailableMemory(); limit >= available {
		n.log.Warn().Msgf("-m is %d MiB, but %s has only %d MiB for the whole process, which may be killed as the cache fills",
			limit>>20, owner, available>>20)
	}
}

func (n *node) warn(err error, message string) {
	if err != nil {
		n.log.Warn().Err(err).Msg(message)
	}
}
