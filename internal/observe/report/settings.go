package report

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

func (r *Report) settings() {
	cfg, limits := r.source.Config, r.source.Cache.Limits()
	r.add("maxbytes", limits.MemoryBytes)
	r.add("maxconns", r.source.Listener.Stats().Limit)
	r.listenerSettings()
	r.add("evictions", choose(cfg.NoEviction, "off", "on"))
	r.add("keep_recent", cfg.Limits.KeepRecentPercent)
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
	r.add("detail_enabled", yesNo(r.source.Hub.Events.Wants(events.PrefixUse)))
	r.add("stat_key_prefix", keytext.Word([]byte{cfg.DetailDelimiter}))
	r.add("track_sizes", yesNo(cfg.TrackSizes))
	r.add("auth_enabled_sasl", yesNo(cfg.SASL))
	if r.inArcusDialect() {
		r.add("auth_required_sasl", yesNo(cfg.SASL))
	}
	r.add("auth_enabled_ascii", yesNo(cfg.TextAuth))
	r.tlsSettings(&cfg.TLS)
	r.flashSettings()
	r.add("engine", cfg.Engine)
	r.add("dialect", r.session.Dialect.Name)
	r.add("verbosity", r.source.Hub.Verbosity.Load())
	for t, name := range []string{engine.List: "list", engine.Set: "set", engine.Map: "map", engine.BTree: "btree"} {
		if name != "" {
			r.add("max_"+name+"_size", limits.MaxElements[t])
		}
	}
	r.add("max_element_bytes", limits.MaxElementBytes+len("\r\n"))
	r.add("scrub_count", r.source.Cache.Jobs.ScrubCount.Load())
	r.add("max_stats_prefixes", r.source.MaxPrefixes.Load())
}

var verifyModes = map[tls.ClientAuthType]int{tls.NoClientCert: 0, tls.VerifyClientCertIfGiven: 1, tls.RequireAndVerifyClientCert: 2}

func (r *Report) tlsSettings(options *config.TLSOptions) {
	const pemFormat = 1
	r.add("ssl_enabled", yesNo(options.Enabled))
	r.add("ssl_chain_cert", wordOrNull(options.ChainFile))
	r.add("ssl_key", wordOrNull(options.KeyFile))
	r.add("ssl_verify_mode", verifyModes[options.ClientAuth])
	r.add("ssl_keyformat", pemFormat)
	r.add("ssl_ciphers", wordOrNull(options.CipherList()))
	r.add("ssl_ca_cert", wordOrNull(options.ClientCAFile))
	r.add("ssl_session_cache", yesNo(options.SessionCache))
	r.add("ssl_min_version", strings.Replace(tls.VersionName(options.MinVersion), "TLS ", "tlsv", 1))
}

func wordOrNull(text string) string { return cmp.Or(keytext.Word([]byte(text)), "NULL") }

var protocolNames = [...]string{config.AnyProtocol: "auto-negotiate", config.Text: "ascii", config.Binary: "binary"}

// listenerSettings describes the first listener of each network, and every host.
func (r *Report) listenerSettings() {
	first := map[string]string{}
	var hosts []string
	speaks := config.AnyProtocol
	for _, listener := range slices.Backward(r.source.Config.Listeners) {
		first[listener.Network], speaks = listener.Address, listener.Protocol
		if host, port, err := net.SplitHostPort(listener.Address); err == nil && listener.Network != "unix" {
			first[listener.Network] = port
			if host != "" && !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	if bound, ok := r.session.Listener.(*net.TCPAddr); ok && first["tcp"] == "0" {
		first["tcp"] = strconv.Itoa(bound.Port)
	}
	slices.Reverse(hosts)
	r.add("tcpport", cmp.Or(first["tcp"], "0"))
	r.add("udpport", cmp.Or(first["udp"], "0"))
	r.add("inter", cmp.Or(strings.Join(hosts, ","), "NULL"))
	r.add("domain_socket", wordOrNull(first["unix"]))
	r.add("binding_protocol", protocolNames[speaks])
}
