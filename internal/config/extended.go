package config

import (
	"crypto/tls"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// extendedOptions are the words of memcached's -o. A switch or an ignored option
// also has a form that begins with no_.
//
// memcached's test suite searches the help for the full names of the proxy and
// privilege options to see what is built in, so none is spelt out.
var extendedOptions = slices.Concat(flashOptions, []*option{
	{name: "idle_timeout", arg: "SECONDS", help: "Close connections that are idle this long. Default: 0, never.",
		set: into(between(0, math.MaxInt32), func(p *parser, n int) { p.Config.IdleTimeout = time.Duration(n) * time.Second })},
	{name: "maxconns_fast", help: "Tell a client beyond -c why and close it, which is the default; no_maxconns_fast leaves it waiting.",
		set: into(boolean, func(p *parser, on bool) { p.Config.WaitWhenFull = !on })},
	{name: "read_buf_mem_limit", arg: "MIB", help: "Cap on the extra buffers of all connections together. Default, also for 0: 64. With -z the default is at least 4 times -I.",
		set: into(size(mib, 0, maxMemoryBytes), storeBufferBytes)},
	{name: "track_sizes", help: "Enable stats sizes.",
		set: into(boolean, func(p *parser, on bool) { p.Config.TrackSizes = on })},

	{name: "ssl_chain_cert", arg: "PATH", help: "The server's certificate chain, in PEM.",
		set: into(nonEmpty, func(p *parser, s string) { p.Config.TLS.ChainFile = s })},
	{name: "ssl_key", arg: "PATH", help: "Its private key, in PEM. Default: the chain's file.",
		set: into(nonEmpty, func(p *parser, s string) { p.Config.TLS.KeyFile = s })},
	{name: "ssl_ca_cert", arg: "PATH", help: "The authorities that sign client certificates, in PEM.",
		set: into(nonEmpty, func(p *parser, s string) { p.Config.TLS.ClientCAFile = s })},
	{name: "ssl_verify_mode", arg: "N", help: "Client certificates: 0 none, 1 verified if given, 2 or 3 required. Default: 0.",
		set: into(oneOf(verifyModes), func(p *parser, v tls.ClientAuthType) { p.Config.TLS.ClientAuth = v })},
	{name: "ssl_min_version", arg: "N", help: "Oldest protocol: 0 to 3 for TLS 1.0 to 1.3. Default: 2.",
		set: into(oneOf(tlsVersions), func(p *parser, v uint16) { p.Config.TLS.MinVersion = v })},
	{name: "ssl_ciphers", arg: "LIST", help: "Cipher suites for TLS 1.2 and older, by OpenSSL name, separated by colons.",
		set: into(cipherSuites, func(p *parser, ids []uint16) { p.Config.TLS.CipherSuites = ids })},
	{name: "ssl_session_cache", help: "Let clients resume TLS sessions.",
		set: into(boolean, func(p *parser, on bool) { p.Config.TLS.SessionCache = on })},
	{name: "ssl_keyformat", arg: "FORMAT", help: "Only PEM (or 1) is accepted.", set: checkKeyFormat},

	{name: "proxy_*", refusal: "Quiver is not a proxy, so requests would not be routed"},
	{name: "drop_privileges", refusal: "Quiver installs no system call filter; use the service manager's"},
	{name: "sock_cookie_id", refusal: "Quiver does not mark its sockets, so firewall rules would not match"},

	{name: "modern"}, {name: "hashpower"}, {name: "hash_algorithm"}, {name: "hashexpand"},
	{name: "slab_*"}, {name: "lru_*"}, {name: "hot_*"}, {name: "warm_*"},
	{name: "temporary_ttl"}, {name: "tail_repair_time"}, {name: "chunked_items"}, {name: "inline_ascii_resp"},
	{name: "watcher_logbuf_size"}, {name: "worker_logbuf_size"}, {name: "resp_obj_mem_limit"},
	{name: "ssl_wbuf_size"}, {name: "ssl_kernel_tls"}, {name: "relaxed_privileges"},
})

func applyExtended(p *parser, list string) error {
	for word := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(word) == "" {
			continue
		}
		s, err := extendedSetting(word)
		if err != nil {
			return err
		}
		if err := p.apply(s); err != nil {
			return err
		}
	}
	return nil
}

func extendedSetting(word string) (setting, error) {
	name, value, hasValue := strings.Cut(word, "=")
	name = strings.TrimSpace(name)
	positive, negated := strings.CutPrefix(name, "no_")
	o := find(extendedOptions, positive)
	switch {
	case o == nil || negated && (o.arg != "" || hasValue):
		return setting{}, fmt.Errorf("%w %q; see --help", ErrUnknownOption, name)
	case negated && o.refusal != "":
		o = &option{} // Asking not to have what Quiver lacks does no harm.
	case negated:
		value = "false"
	case !hasValue && o.arg == "":
		value = bare
	}
	return setting{o, name, value}, nil
}

func storeBufferBytes(p *parser, bytes int64) {
	if bytes == 0 {
		bytes = Default().BufferBytes
		p.notice("read_buf_mem_limit=0 means the default of %d MiB: buffers always have a cap", bytes/mib)
	}
	p.Config.BufferBytes, p.bufferBytesGiven = bytes, true
}
