package config

import (
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/kballard/go-shellquote"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

var engineFiles = map[string]string{
	"good.conf": "\ufeff# a=b\r\n\r\n max_set_size = 20000 \r\nmax_element_bytes=4KB # small; a=b\r\nuse_persistence=false\r\nscrub_count=96",
	"bad.conf":  "\nmax_set_size=5\n",
	"loop.conf": "config_file=loop.conf",
}

func readFake(path string) (string, error) {
	if content, ok := engineFiles[path]; ok {
		return content, nil
	}
	return "", fs.ErrNotExist
}

// parseLine reads a line as a shell would: variables first, then arguments.
func parseLine(t *testing.T, line string) (*Command, error) {
	t.Helper()
	words, err := shellquote.Split(line)
	must.Succeed(t, err)
	variables := 0
	for variables < len(words) && strings.Contains(words[variables], "=") && words[variables][0] != '-' {
		variables++
	}
	return parse(words[variables:], words[:variables], readFake)
}

func arcus(c *Config) { c.Dialect, c.AllowShutdown = Arcus, true }

func TestSettings(t *testing.T) {
	for line, change := range map[string]func(*Config){
		"":                                func(*Config) {},
		"'' -f 1.1 -n 32 -L --napi_ids=2": func(*Config) {},
		"-m32 -m 2":                       func(c *Config) { c.Limits.MemoryBytes = 2 * mib },
		"--memory-lim 1048576":            func(c *Config) { c.Limits.MemoryBytes = tib },
		"--memory-limit=4G -I1024m":       func(c *Config) { c.Limits.MemoryBytes, c.Limits.MaxItemBytes = 4*gib, gib },
		"--keep-recent 0":                 func(c *Config) { c.Limits.KeepRecentPercent = 0 },
		"QUIVER_KEEP_RECENT=5%":           func(c *Config) { c.Limits.KeepRecentPercent = 5 },
		"-vv -v -v":                       func(c *Config) { c.Verbosity = 3 },
		"-MCt3":                           func(c *Config) { c.NoEviction, c.NoCAS, c.Workers = true, true, 3 },
		"-AFXWq": func(c *Config) {
			c.AllowShutdown, c.ForbidFlush, c.ForbidDump, c.ForbidWatch, c.ForbidDetail = true, true, true, true, true
		},
		"-b 5 -R 6 -a 0660 -g 8":               func(c *Config) { c.Backlog, c.RequestsPerTurn, c.SocketMode, c.Limits.StickyBytes = 5, 6, 0o660, 8*mib },
		"-D / -E simple --pin-workers":         func(c *Config) { c.DetailDelimiter, c.DetailOn, c.Engine, c.PinWorkers = '/', true, "simple", true },
		"--metrics 9150 --pprof --dump-dir /d": func(c *Config) { c.MetricsAddress, c.Pprof, c.DumpDir = "127.0.0.1:9150", true, "/d" },
		"-oidle_timeout=3, -o no_maxconns_fast,read_buf_mem_limit=1,no_drop_privileges": func(c *Config) {
			c.IdleTimeout, c.WaitWhenFull, c.BufferBytes = 3*time.Second, true, mib
		},
		"MEMCACHED_PORT_FILENAME=p -drk -u me -P f": func(c *Config) { c.Process = Process{true, true, true, "me", "f", "p"} },
		"'-m 8192' --extended=modern,track_sizes '-I 5m' '-c 16384' -v '-u 11211'": func(c *Config) {
			c.Limits.MemoryBytes, c.Limits.MaxItemBytes, c.MaxConnections = 8*gib, 5*mib, 16384
			c.TrackSizes, c.Verbosity, c.Process.User = true, 1, "11211"
		},
		"-Z -ossl_chain_cert=c,ssl_ca_cert=a,ssl_verify_mode=1,ssl_min_version=3,ssl_session_cache,ssl_keyformat=PEM -ossl_ciphers=X:ECDHE-RSA-AES128-SHA": func(c *Config) {
			c.Listeners[0].Security = TLS
			c.TLS = TLSOptions{true, "c", "c", "a", tls.VerifyClientCertIfGiven, tls.VersionTLS13, []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA}, true}
		},
		"-Y f":                     func(c *Config) { c.AuthFile, c.TextAuth, c.Listeners[0].Protocol = "f", true, Text },
		"MEMCACHED_SASL_PWDB=f -S": func(c *Config) { c.AuthFile, c.SASL, c.Listeners[0].Protocol = "f", true, Binary },
		"-S -Y f":                  func(c *Config) { c.AuthFile, c.SASL, c.TextAuth = "f", true, true },

		"QUIVER_CONN_LIMIT=5 QUIVER_VERBOSE=2 QUIVER_DISABLE_CAS=yes QUIVER_DAEMON=0 QUIVER_USER=": func(c *Config) {
			c.MaxConnections, c.Verbosity, c.NoCAS = 5, 2, true
		},
		"QUIVER_CONN_LIMIT=bad -c 6":                     func(c *Config) { c.MaxConnections = 6 },
		"QUIVER_EXTENDED=track_sizes -o idle_timeout=1":  func(c *Config) { c.TrackSizes, c.IdleTimeout = true, time.Second },
		"QUIVER_PORT=tcp://192.0.2.1:1 QUIVER_HELP=true": func(*Config) {},

		"memcached -c 5 >> /var/log/m.log 2>&1 -t 3": func(c *Config) { c.MaxConnections, c.Workers = 5, 3 },
		"-Z -ossl_chain_cert=c,ssl_verify_mode=1": func(c *Config) {
			c.Listeners[0].Security = TLS
			c.TLS.Enabled, c.TLS.ChainFile, c.TLS.KeyFile, c.TLS.ClientAuth = true, "c", "c", tls.VerifyClientCertIfGiven
		},

		"ARCUS_MAX_LIST_SIZE=10000 ARCUS_MAX_SET_SIZE=20000 ARCUS_MAX_MAP_SIZE=30000 ARCUS_MAX_BTREE_SIZE=1000000": func(c *Config) {
			c.Limits.MaxElements = [engine.Types]int{engine.List: 10000, engine.Set: 20000, engine.Map: 30000, engine.BTree: 1000000}
		},
		"ARCUS_MAX_MAP_SIZE=30000 ARCUS_MAX_SET_SIZE=5 --engine-config max_map_size=100K": func(c *Config) { c.Limits.MaxElements[engine.Map] = 102400 },
		"ARCUS_FORCED_BTREE_OVERFLOW_ACTION=feed:largest_trim":                            func(c *Config) { c.ForcedOverflow = ForcedOverflow{"feed:", engine.LargestTrim} },
		"ARCUS_FORCED_BTREE_OVERFLOW_ACTION=feed:head_trim":                               func(*Config) {},

		"memcached -X ascii_scrub.so -E default_engine.so": arcus,
		"--dialect arcus":                                 arcus,
		"QUIVER_DIALECT=arcus -o 30":                      arcus,
		"-X lib/ascii_scrub.so -E lib/default_engine.so":  arcus,
		"-X/E/syslog_logger.so,x -Elib/default_engine.so": arcus,
		"-X --dialect memcached -E default_engine.so":     func(c *Config) { c.ForbidDump = true },
		"-e /var/cache/q":                                 func(c *Config) { c.SnapshotFile = "/var/cache/q" },
		"QUIVER_SNAPSHOT=f":                               func(c *Config) { c.SnapshotFile = "f" },
		"--dialect=arcus --disable-shutdown --disable-dumping --extended track_sizes": func(c *Config) {
			c.Dialect, c.ForbidDump, c.TrackSizes = Arcus, true, true
		},
		"-e 'cache_size=8m;eviction=off;config_file=good.conf' -m 100 -E default_engine.so": func(c *Config) {
			arcus(c)
			c.Limits.MemoryBytes, c.NoEviction = 8*mib, true
			c.Limits.MaxElements[engine.Set], c.Limits.MaxElementBytes = 20000, 4094
		},
	} {
		command, err := parseLine(t, line)
		if err != nil {
			t.Errorf("%s: %v", line, err)
			continue
		}
		want := Default()
		change(&want)
		if diff := cmp.Diff(want, command.Config, cmpopts.EquateComparable(netip.AddrPort{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", line, diff)
		}
	}
}

func TestListeners(t *testing.T) {
	const secure = "-Z -o ssl_chain_cert=c,ssl_ca_cert=a "
	tcp := func(address string) Listener { return Listener{Network: "tcp", Address: address} }
	udp := func(address string) Listener { return Listener{Network: "udp", Address: address} }
	for line, want := range map[string][]Listener{
		"-l 127.0.0.1,::1 -p 1":            {tcp("127.0.0.1:1"), tcp("[::1]:1")},
		"-l a:2 -l '[::1]:3; [::2]' -la:2": {tcp("a:2"), tcp("[::1]:3"), tcp("[::2]:11211")},
		"QUIVER_LISTEN=*":                  {tcp(":11211")},
		"QUIVER_LISTEN=* -l tagged":        {tcp("tagged:11211")},
		"-p -1":                            {tcp("127.0.0.1:0")},
		"-p 0":                             nil,
		"-U 5":                             {tcp("127.0.0.1:5"), udp("127.0.0.1:5")},
		"-p 0 -U 5":                        {udp("127.0.0.1:5")},
		"-s /s -l a -U 5 -B ascii":         {{"unix", "/s", Text, Plain}},
		"-Y f -U 5 -l a":                   {{"tcp", "a:5", Text, Plain}},
		"-B ascii -l proto[binary]:tag[x]:a:1,tag_y_:b:2": {{"tcp", "a:1", Binary, Plain}, {"tcp", "b:2", Text, Plain}},
		secure + "-U 9 -l notls:a:1,b:2,btls:c:3,mtls:proto[ascii]:d:4": {
			tcp("a:1"), udp("a:1"), {"tcp", "b:2", AnyProtocol, TLS}, {"tcp", "c:3", AnyProtocol, BasicTLS}, {"tcp", "d:4", Text, MutualTLS},
		},
	} {
		command, err := parseLine(t, line)
		if err != nil {
			t.Errorf("%s: %v", line, err)
		} else if diff := cmp.Diff(want, command.Config.Listeners); diff != "" {
			t.Errorf("%s (-want +got):\n%s", line, diff)
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for line, want := range map[string]string{
		"-j":                              `unknown option "-j"`,
		"--disable":                       `unknown option "--disable"`,
		"-o modern,nope=1":                `unknown option "nope"`,
		"-o no_idle_timeout":              `unknown option "no_idle_timeout"`,
		"--engine-config nope=1":          `unknown option "nope"`,
		"-p":                              "needs an argument",
		"--engine-config max_set_size=1m": "from 10000 to 1000000",
		"-m 1":                            "-m/--memory-limit: want a size from 2m to 1t",
		"-m 1048577":                      "want a size",
		"-m 9007199254740993k":            "want a size",
		"-I 1000":                         "want a size from 1k to 1g",
		"-I 33m":                          "more than half of -m",
		"-g 65":                           "more than -m",
		"--keep-recent 41":                "--keep-recent: want a whole number from 0 to 40",
		"-t 0":                            "--threads",
		"-c -1":                           "--conn-limit",
		"-a 1000":                         "octal",
		"-B http":                         "want one of ascii",
		"-E demo_engine.so":               "--engine",
		"--dialect redis":                 "want one of arcus, memcached",
		"--pprof":                         "needs --metrics",
		"--metrics host":                  "want host:port",
		"QUIVER_DAEMON=maybe":             "QUIVER_DAEMON: want true or false",
		"-o idle_timeout":                 "idle_timeout: want a whole number",
		"-l ,":                            "needs an address",
		"-l :1":                           "* for every interface",
		"-l a:65536":                      "port: want",
		"-l proto[proxy]:a":               `not "proxy"`,
		"-l mtls:a":                       "mtls: needs -Z",

		"--service s":                             "need -z",
		"-o ext_path=f:1GB":                       "FILE:SIZE",
		"-o ext_path=f:0m":                        "from 8m",
		"-o ext_max_frag=NaN":                     "a fraction",
		"--flash f":                               "FILE:SIZE",
		"--flash f:1g -E simple":                  "cannot keep values on flash",
		"--flash f:1g --snapshot ./f":             "cannot be both",
		"--flash-write-limit 1g":                  "needs --flash",
		"-o proxy_config=f":                       "proxy_config is refused",
		"-o drop_privileges":                      "drop_privileges is refused",
		"-o ssl_keyformat=DER":                    "only PEM",
		"-o ssl_ciphers=RC4-SHA":                  "no suite",
		"-o ssl_ciphers=HIGH:!SHA":                "cannot evaluate",
		"-o ssl_chain_cert=c":                     "need -Z",
		"-Z":                                      "needs a certificate",
		"-Z -s /s":                                "carries no TLS",
		"-Z -ossl_chain_cert=c -l mtls:a":         "needs ssl_ca_cert",
		"-Z -ossl_chain_cert=c,ssl_verify_mode=2": "needs ssl_ca_cert",
		"-S":                                "Cyrus",
		"MEMCACHED_SASL_PWDB=f -S -B auto":  "only the binary protocol",
		"MEMCACHED_SASL_PWDB=f -S -Y other": "different files",
		"-Y f -B binary":                    "only the text protocol",

		"-X --dialect arcus":                        "use --disable-dumping",
		"-X -E default_engine.so":                   "use --disable-dumping",
		"--dialect arcus -X example_protocol.so":    "loads no modules",
		"--dialect arcus -X ascii_scrub.so -j":      `unknown option "-j"`,
		"--dialect arcus -o modern":                 "go in --extended",
		"--dialect arcus -D /":                      "-D is refused",
		"--dialect arcus -e use_persistence=true":   "no command log",
		"--dialect arcus -e config_file=bad.conf":   "bad.conf, line 2: max_set_size",
		"--dialect arcus -e config_file=loop.conf":  "cannot name another",
		"--dialect arcus -e config_file=other.conf": "does not exist",
	} {
		_, err := parseLine(t, line)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", line, err, want)
		} else if errors.Is(err, ErrUnknownOption) != strings.HasPrefix(want, "unknown option") {
			t.Errorf("%s: %v is of the wrong kind", line, err)
		}
	}
}

func TestNotices(t *testing.T) {
	for line, want := range map[string]string{
		"QUIVER_SERVICE_HOST=h QUIVER_PORT_1_TCP=x -l a": "",
		"":                          "loopback only",
		"QUIVER_AUTHFILE=f -l a":    "QUIVER_AUTHFILE names no flag",
		"-l a -Y f -U 1":            "UDP stays off",
		"memcached -l a ''":         `belong to no flag and are ignored: ["memcached"]`,
		"-l a >> f 2>&1":            `[">>" "f" "2>&1"]; only a shell can redirect`,
		"ARCUS_MAX_SET_SIZE=5 -l a": "ARCUS_MAX_SET_SIZE is ignored: want a whole number from 10000",
		"ARCUS_FORCED_BTREE_OVERFLOW_ACTION=error -l a": "want PREFIX:ACTION",
		"-l a -Z -ossl_chain_cert=c,ssl_verify_mode=1":  "refuses any that brings one",
		"-l a -p 0": "no client can connect",
		"-l a -f 2 -f 3 -o modern,no_lru_crawler,slab_chunk_max=1": "ignored: -f/--slab-growth-factor, modern, no_lru_crawler, slab_chunk_max",
	} {
		command, err := parseLine(t, line)
		if err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		got := strings.Join(command.Notices, "\n")
		if !strings.Contains(got, want) || len(command.Notices) != min(len(want), 1) {
			t.Errorf("%s: notices %q, want only %q", line, got, want)
		}
	}
}

func TestEngineFileIsBoundedText(t *testing.T) {
	for content, want := range map[string]string{
		strings.Repeat("\n", maxEngineFileBytes+1): "larger than",
		"v\x00b\x000\x00":                          "UTF-8",
		"max_map_size=1":                           "line 1",
	} {
		path := filepath.Join(t.TempDir(), "engine.conf")
		must.Succeed(t, os.WriteFile(path, []byte(content), 0o600))
		if _, err := Parse([]string{"--engine-config", "config_file=" + path}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("-m 8192|--extended=modern,track_sizes|-I 5m|-vv|-U|-1", "QUIVER_LISTEN=*,[::1]:2")
	f.Add("-Z|-ossl_chain_cert=c,ssl_ciphers=HIGH:!MD5|-l|btls:proto[ascii]:tag_a_:h:1|-SYf|-U1", "")
	f.Add("-X|ascii_scrub.so|-e|config_file=good.conf;cache_size=2m|-g1", "QUIVER_ENGINE=default_engine.so")
	f.Fuzz(func(t *testing.T, args, environ string) {
		command, err := parse(strings.Split(args, "|"), strings.Split(environ, "|"), readFake)
		if err != nil || command.Action != Serve {
			return
		}
		c := command.Config
		if c.Workers < 1 || c.MaxConnections < 1 || c.RequestsPerTurn < 1 || c.BufferBytes < 1 || c.Verbosity > maxVerbosity ||
			c.Limits.MemoryBytes < minMemoryBytes || c.Limits.MemoryBytes > maxMemoryBytes ||
			int64(c.Limits.MaxItemBytes) > c.Limits.MemoryBytes/2 || c.SASL && c.AuthFile == "" {
			t.Fatalf("accepted %+v", c)
		}
		for _, l := range c.Listeners {
			if _, _, err := net.SplitHostPort(l.Address); err != nil && l.Network != "unix" {
				t.Fatal(err)
			}
			if l.Network == "udp" && (c.AuthFile != "" || l.Security != Plain) {
				t.Fatalf("UDP gets around the protection of %+v", c)
			}
		}
	})
}
