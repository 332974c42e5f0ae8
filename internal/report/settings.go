package report

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/events"
	"github.com/quiver-cache/quiver/internal/keytext"
	"github.com/quiver-cache/quiver/internal/protocol"
)

func (r *Report) settings() {
	cfg, limits := r.Server.Config, r.Server.Engine.Limits()
	r.add("maxbytes", limits.MemoryBytes)
	r.add("maxconns", r.Server.Listener.Stats().Limit)
	r.listenerSettings()
	r.add("evictions", choose(cfg.NoEviction, "off", "on"))
	r.add("umask", strconv.FormatUint(uint64(cfg.SocketMode), 8))
	r.add("num_threads", cfg.Workers)
	r.add("reqs_per_event", cfg.RequestsPerTurn)
	r.add("tcp_backlog", cfg.Backlog)
	r.add("maxconns_fast", yesNo(!cfg.WaitWhenFull))
	r.add("idle_timeout", int64(cfg.IdleTimeout.Seconds()))
	r.add("read_buf_mem_limit", cfg.BufferBytes)
	r.add("item_size_max", limits.MaxItemBytes)
	r.add("sticky_limit", limits.StickyBytes)
	r.add("cas_enabled", yesNo(!cfg.NoCAS))
	r.add("shutdown_command", yesNo(cfg.AllowShutdown))
	r.add("flush_enabled", yesNo(!cfg.ForbidFlush))
	r.add("dump_enabled", yesNo(!cfg.ForbidDump))
	r.add("watch_enabled", yesNo(!cfg.ForbidWatch))
	r.add("allow_detailed", yesNo(!cfg.ForbidDetail))
	r.add("detail_enabled", yesNo(r.Server.Feed.Wants(events.PrefixUse)))
	r.add("stat_key_prefix", keytext.Word([]byte{cfg.DetailDelimiter}))
	r.add("track_sizes", yesNo(cfg.TrackSizes))
	r.add("auth_enabled_sasl", yesNo(cfg.SASL))
	r.add("auth_enabled_ascii", yesNo(cfg.TextAuth))
	r.add("ssl_enabled", yesNo(cfg.TLS.Enabled))
	r.add("ssl_min_version", strings.Replace(tls.VersionName(cfg.TLS.MinVersion), "TLS ", "tlsv", 1))
	r.add("engine", cfg.Engine)
	r.add("dialect", choose(cfg.Dialect == config.Arcus, "arcus", "memcached"))
	for _, tunable := range protocol.Tunables {
		if tunable.InSettings {
			r.add(tunable.Name, tunable.Get(r.Server))
		}
	}
}

var protocolNames = [...]string{config.AnyProtocol: "auto-negotiate", config.Text: "ascii", config.Binary: "binary"}

// listenerSettings describes the first listener of each network, and every host.
func (r *Report) listenerSettings() {
	first := map[string]string{}
	var hosts []string
	speaks := config.AnyProtocol
	for _, listener := range slices.Backward(r.Server.Config.Listeners) {
		first[listener.Network], speaks = listener.Address, listener.Protocol
		if host, port, err := net.SplitHostPort(listener.Address); err == nil && listener.Network != "unix" {
			first[listener.Network] = port
			if host != "" && !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	if bound, ok := r.Listener.(*net.TCPAddr); ok && first["tcp"] == "0" {
		first["tcp"] = strconv.Itoa(bound.Port)
	}
	slices.Reverse(hosts)
	r.add("tcpport", cmp.Or(first["tcp"], "0"))
	r.add("udpport", cmp.Or(first["udp"], "0"))
	r.add("inter", cmp.Or(strings.Join(hosts, ","), "NULL"))
	r.add("domain_socket", cmp.Or(keytext.Word([]byte(first["unix"])), "NULL"))
	r.add("binding_protocol", protocolNames[speaks])
}
