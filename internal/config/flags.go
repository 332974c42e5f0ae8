package config

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
)

const (
	minMemoryBytes = 2 * mib
	maxMemoryBytes = tib
	maxVerbosity   = 3
)

var (
	dialects  = map[string]Dialect{"memcached": Memcached, "arcus": Arcus}
	protocols = map[string]Protocol{"auto": AnyProtocol, "negotiating": AnyProtocol, "ascii": Text, "binary": Binary}
)

// section is a part of the help and of the reference page.
type section struct {
	title   string
	options []*option
}

// flagSections is the one table behind parsing, the variables, the help and the reference.
var flagSections = []section{
	{"Network", networkFlags},
	{"Memory", memoryFlags},
	{"Flash", flashFlags},
	{"Workers and connections", workerFlags},
	{"Security", securityFlags},
	{"Monitoring", monitoringFlags},
	{"Process", processFlags},
	{"Compatibility", compatibilityFlags},
	{"Clustering", clusterFlags},
}

var flags = func() (all []*option) {
	for _, s := range flagSections {
		all = slices.Concat(all, s.options)
	}
	return all
}()

var networkFlags = []*option{
	{name: "listen", letter: "l", arg: "ADDRS", help: "Addresses to listen on, separated by commas; may be repeated. Default: 127.0.0.1.",
		set: addAddresses},
	{name: "port", letter: "p", arg: "PORT", help: "TCP port; 0 is off and -1 any free port. Default: 11211.",
		set: into(portNumber, func(p *parser, n int) { p.tcpPort = &n })},
	{name: "udp-port", letter: "U", arg: "PORT", help: "UDP port; 0 is off and -1 any free port. Without -p it is the TCP port too. Default: 0.",
		set: into(portNumber, func(p *parser, n int) { p.udpPort = &n })},
	{name: "unix-socket", letter: "s", arg: "PATH", help: "Listen on a unix socket instead of the network.",
		set: into(nonEmpty, func(p *parser, s string) { p.socketPath = s })},
	{name: "unix-mask", letter: "a", arg: "MODE", help: "Mode of the unix socket, in octal. Default: 700.",
		set: into(fileMode, func(p *parser, m fs.FileMode) { p.Config.SocketMode = m })},
	{name: "listen-backlog", letter: "b", arg: "N", help: "Connections that may wait to be accepted. Default: 1024.",
		set: into(between(0, math.MaxInt32), func(p *parser, n int) { p.Config.Backlog = n })},
	{name: "protocol", letter: "B", arg: "NAME", help: "Accept only ascii or binary, or both with auto. Default: auto.",
		set: into(oneOf(protocols), func(p *parser, v Protocol) { p.protocol = &v })},
}

var memoryFlags = []*option{
	{name: "memory-limit", letter: "m", arg: "MIB", help: "Memory for items and their index, from 2 MiB to 1 TiB; 4g also works. Default: 64.",
		set: into(size(mib, minMemoryBytes, maxMemoryBytes), storeMemory)},
	{name: "disable-evictions", letter: "M", help: "Refuse stores when memory is full instead of evicting.",
		set: into(boolean, func(p *parser, on bool) { p.Config.NoEviction = on })},
	{name: "keep-recent", arg: "PERCENT", help: "The share of -m, from 0 to 40, that must be written after an item's last store or change before it may be evicted. Lower it only if all data can be recomputed. Default: 40.",
		set: into(percent(engine.MaxKeepRecentPercent), func(p *parser, n int) { p.Config.Limits.KeepRecentPercent = n })},
	{name: "max-item-size", letter: "I", arg: "SIZE", help: "Largest item, from 1k to 1024m and at most half of -m. Default: 1m.",
		set: setItemSize},
	{name: "sticky-limit", letter: "g", arg: "MIB", help: "The part of -m that sticky items may take. Default: 0.",
		set: into(size(mib, 0, maxMemoryBytes), storeSticky)},
	{name: "disable-cas", letter: "C", help: "Report every CAS value as 0.",
		set: into(boolean, func(p *parser, on bool) { p.Config.NoCAS = on })},
	{name: "engine", letter: "E", arg: "NAME", help: "Storage engine: default or simple. A path to default_engine.so means default, in the Arcus dialect.",
		set: into(engineName, func(p *parser, s string) { p.Config.Engine = s })},
	{name: "memory-file", letter: "e", onlyIn: new(Memcached), arg: "PATH", help: "The same as --snapshot.",
		set: into(nonEmpty, func(p *parser, s string) { p.Config.SnapshotFile = s })},
	{name: "snapshot", arg: "PATH", help: "Save the cache to this file on a graceful stop, and load it at the next start.",
		set: into(nonEmpty, func(p *parser, s string) { p.Config.SnapshotFile = s })},
}

var workerFlags = []*option{
	{name: "threads", letter: "t", arg: "N", help: "Worker threads. Default: the CPUs that the process may use.",
		set: into(between(1, 1024), func(p *parser, n int) { p.Config.Workers = n })},
	{name: "pin-workers", help: "Bind each worker to one CPU.",
		set: into(boolean, func(p *parser, on bool) { p.Config.PinWorkers = on })},
	{name: "conn-limit", letter: "c", arg: "N", help: "Most clients at once. Default: 1024.",
		set: into(between(1, 1<<30), func(p *parser, n int) { p.Config.MaxConnections = n })},
	{name: "max-reqs-per-event", letter: "R", arg: "N", help: "Requests that a connection may make before its neighbours run. Default: 256.",
		set: into(between(1, math.MaxInt32), func(p *parser, n int) { p.Config.RequestsPerTurn = n })},
}

var securityFlags = []*option{
	{name: "enable-ssl", letter: "Z", help: "Serve TLS, as the ssl_ options say.",
		set: into(boolean, func(p *parser, on bool) { p.Config.TLS.Enabled = on })},
	{name: "auth-file", letter: "Y", arg: "PATH", help: "Require a text login from this file of user:password lines.",
		set: into(nonEmpty, func(p *parser, s string) { p.Config.AuthFile = s })},
	{name: "enable-sasl", letter: "S", help: "Require a binary SASL PLAIN login, from the file in MEMCACHED_SASL_PWDB or -Y.",
		set: into(boolean, func(p *parser, on bool) { p.Config.SASL = on })},
	{name: "enable-shutdown", letter: "A", help: "Allow the shutdown command. Default in the Arcus dialect.",
		set: into(boolean, func(p *parser, on bool) { p.allowShutdown = &on })},
	{name: "disable-shutdown", help: "Forbid the shutdown command. Default in the memcached dialect.",
		set: into(boolean, forbidShutdown)},
	{name: "disable-flush-all", letter: "F", help: "Forbid flush_all and flush_prefix.",
		set: into(boolean, func(p *parser, on bool) { p.Config.ForbidFlush = on })},
	{name: "disable-dumping", letter: "X", onlyIn: new(Memcached), help: "Forbid the commands that list or dump keys.",
		set: into(boolean, func(p *parser, on bool) { p.Config.ForbidDump = on })},
	{name: "disable-watch", letter: "W", help: "Forbid the commands that show other clients' requests.",
		set: into(boolean, func(p *parser, on bool) { p.Config.ForbidWatch = on })},
	{name: "disable-stats-detail", letter: "q", help: "Forbid stats detail.",
		set: into(boolean, func(p *parser, on bool) { p.Config.ForbidDetail = on })},
	{name: "dump-dir", arg: "DIR", help: "The only directory in which a client's command may write files. Default: none.",
		set: into(nonEmpty, func(p *parser, s string) { p.Config.DumpDir = s })},
}

var monitoringFlags = []*option{
	{name: "verbose", letter: "v", help: "Log more: -v errors of clients, -vv commands, -vvv state transitions. Also --verbose=N.",
		set: setVerbosity},
	{name: "metrics", arg: "ADDR", help: "Serve Prometheus metrics and health over HTTP at host:port; a port alone means 127.0.0.1.",
		set: into(metricsAddress, func(p *parser, s string) { p.Config.MetricsAddress = s })},
	{name: "pprof", help: "Serve Go profiles at the metrics address too.",
		set: into(boolean, func(p *parser, on bool) { p.Config.Pprof = on })},
	{name: "prefix-delimiter", letter: "D", arg: "CHAR", help: "Start stats detail, with this character ending a prefix. Default: a colon.",
		set: into(character, func(p *parser, c byte) { p.Config.DetailDelimiter, p.Config.DetailOn = c, true })},
}

var processFlags = []*option{
	{name: "daemon", letter: "d", help: "Go into the background once listening.",
		set: into(boolean, func(p *parser, on bool) { p.Config.Process.Daemon = on })},
	{name: "pidfile", letter: "P", arg: "PATH", help: "Keep the process id in this file while running.",
		set: into(nonEmpty, func(p *parser, s string) { p.Config.Process.PIDFile = s })},
	{name: "user", letter: "u", arg: "USER", help: "When started as root, become this user.",
		set: into(nonEmpty, func(p *parser, s string) { p.Config.Process.User = s })},
	{name: "enable-coredumps", letter: "r", help: "Raise the core file limit, and dump core on a crash.",
		set: into(boolean, func(p *parser, on bool) { p.Config.Process.CoreDumps = on })},
	{name: "lock-memory", letter: "k", help: "Keep memory out of swap, from its first use.",
		set: into(boolean, func(p *parser, on bool) { p.Config.Process.LockMemory = on })},
	{name: "help", letter: "h", help: "Print the help and exit.", action: ShowHelp},
	{name: "version", letter: "V", help: "Print the version and exit.", action: ShowVersion},
	{name: "license", letter: "i", help: "List the libraries built in, say where their licence notices are, and exit.", action: ShowLicense},
}

var compatibilityFlags = []*option{
	// The dialect is needed before any flag applies, so scan reads it; this row only checks it.
	{name: "dialect", arg: "NAME", help: "Whom to follow where they disagree: memcached or arcus. Default: memcached.",
		set: into(oneOf(dialects), func(*parser, Dialect) {})},
	{name: "extended", letter: "o", onlyIn: new(Memcached), arg: "OPTIONS", help: "Extended options, separated by commas; may be repeated.",
		merges: true, set: applyExtended},
	{name: "engine-config", letter: "e", onlyIn: new(Arcus), arg: "SETTINGS", help: "Engine settings, separated by semicolons. They outrank other flags.",
		merges: true, set: into(nonEmpty, func(p *parser, s string) { p.engineSettings = append(p.engineSettings, s) })},
	{name: "extension", letter: "X", onlyIn: new(Arcus), arg: "MODULE", help: "Arcus's scrub and logger modules are accepted with a notice; any other is refused.",
		set: checkExtension},
	{name: "slab-growth-factor", letter: "f", arg: "FACTOR", help: "Size classes are fixed."},
	{name: "slab-min-size", letter: "n", arg: "BYTES", help: "Size classes are fixed."},
	{name: "enable-largepages", letter: "L", help: "The engine chooses its own pages."},
	{name: "napi-ids", letter: "N", arg: "N", help: "Connections go to workers in turn."},
	{name: "tap", letter: "O", arg: "ADDR", refusal: "Quiver has no TAP replication"},
}

var setItemSize = into(size(1, kib, gib), func(p *parser, n int64) { p.Config.Limits.MaxItemBytes = int(n) })

func storeMemory(p *parser, bytes int64) { p.Config.Limits.MemoryBytes = bytes }
func storeSticky(p *parser, bytes int64) { p.Config.Limits.StickyBytes = bytes }

// forbidShutdown never allows: turning a prohibition off grants nothing.
func forbidShutdown(p *parser, forbid bool) {
	if forbid {
		p.allowShutdown = new(false)
	}
}

func setVerbosity(p *parser, text string) error {
	level := p.Config.Verbosity + 1
	if text != bare {
		var err error
		if level, err = between(0, maxVerbosity)(text); err != nil {
			return err
		}
	}
	p.Config.Verbosity = min(level, maxVerbosity)
	return nil
}

func checkExtension(p *parser, text string) error {
	module, _, _ := strings.Cut(text, ",")
	switch name := path.Base(module); name {
	case "ascii_scrub.so":
		p.notice("%s is not loaded: scrub is built in", name)
	case "syslog_logger.so", "userlog_logger.so":
		p.notice("%s is not loaded: the log goes to standard error", name)
	default:
		return fmt.Errorf("%q is refused: Quiver loads no modules", module)
	}
	return nil
}

func engineName(text string) (string, error) {
	switch {
	case engines.ByName[text].New != nil:
		return text, nil
	case path.Base(text) == arcusEngineFile:
		return engines.Default, nil
	}
	return "", fmt.Errorf("want %s or a path to %s, not %q", strings.Join(engines.Names(), ", "), arcusEngineFile, text)
}

func fileMode(text string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(text, 8, 9)
	if err != nil {
		return 0, fmt.Errorf("want an octal mode up to 777, not %q", text)
	}
	return fs.FileMode(mode), nil
}

func character(text string) (byte, error) {
	if len(text) != 1 {
		return 0, fmt.Errorf("want one character, not %q", text)
	}
	return text[0], nil
}

func metricsAddress(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = net.JoinHostPort(loopback, text)
	}
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = between(0, math.MaxUint16)(port)
	}
	if err != nil {
		return "", errors.New("want host:port or a port, such as 127.0.0.1:9150")
	}
	return text, nil
}
