package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func startWith(t *testing.T, change func(*config.Config)) (*servertest.Server, *texttest.Conn) {
	t.Helper()
	s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { change(cfg) })
	return s, s.Dial()
}

func asArcus(cfg *config.Config) { cfg.Dialect = config.Arcus }

func asMemcached(*config.Config) {}

// statsOf returns a group's pairs, each of which must be one word and one word.
func statsOf(t *testing.T, c *texttest.Conn, group string) map[string]string {
	t.Helper()
	pairs := map[string]string{}
	for _, line := range c.Lines("stats " + group) {
		words := strings.Split(line, " ")
		if len(words) != 3 || words[0] != "STAT" || pairs[words[1]] != "" {
			t.Fatalf("stats %s has the line %q", group, line)
		}
		pairs[words[1]] = words[2]
	}
	return pairs
}

// expectStats takes words of the form name=value, or a name that need only be there.
func expectStats(t *testing.T, c *texttest.Conn, group, want string) {
	t.Helper()
	got := statsOf(t, c, group)
	for word := range strings.FieldsSeq(want) {
		if name, value, exact := strings.Cut(word, "="); got[name] == "" || exact && got[name] != value {
			t.Errorf("stats %s: %s is %q, want %s", group, name, got[name], word)
		}
	}
}

// perform sends commands, in which | ends a line, and discards their replies.
func perform(c *texttest.Conn, commands string) {
	c.Send(strings.ReplaceAll(commands, "|", "\r\n") + "\r\nmn\r\n")
	for line := ""; line != "MN"; {
		line = c.Line()
	}
}

// expectReplies takes pairs of a command and the first line of its reply.
func expectReplies(t *testing.T, c *texttest.Conn, exchanges ...string) {
	t.Helper()
	for pair := range slices.Chunk(exchanges, 2) {
		if got := c.Ask(pair[0]); got != pair[1] {
			t.Fatalf("%s: got %q, want %q", pair[0], got, pair[1])
		}
	}
}

// storeKeys stores count keys that are made from a format and their number.
func storeKeys(c *texttest.Conn, format string, count, valueBytes int) {
	var commands strings.Builder
	for i := range count {
		fmt.Fprintf(&commands, "set "+format+" 0 0 %d noreply\r\n%s\r\n", i, valueBytes, strings.Repeat("v", valueBytes))
	}
	perform(c, commands.String()+"version")
}

func TestStatsHasWhatDashboardsRead(t *testing.T) {
	for _, engine := range engines.Names() {
		s, c := startWith(t, func(cfg *config.Config) { cfg.Engine = engine })
		perform(c, "set k 0 0 1|v|get k")
		s.Advance(7 * time.Second)
		expectStats(t, c, "", `pid uptime=8 time version=1.6.45 quiver_version pointer_size threads=2 max_connections=1024
			curr_connections=1 total_connections=1 rejected_connections=0 connection_structures accepting_conns=1
			listen_disabled_num conn_yields bytes_read bytes_written auth_cmds auth_errors get_expired get_flushed
			limit_maxbytes=67108864 bytes curr_items=1 evictions reclaimed expired_unfetched evicted_unfetched
			item_memory_bytes index_memory_bytes buffer_memory_bytes`)
		_, port, _ := strings.Cut(s.Addr(), ":")
		expectStats(t, c, "settings", "tcpport="+port+` maxbytes maxconns udpport=0 inter=127.0.0.1 verbosity=0 evictions=on
			domain_socket=NULL num_threads=2 item_size_max cas_enabled flush_enabled dump_enabled idle_timeout
			binding_protocol=auto-negotiate ssl_enabled=no auth_enabled_sasl auth_enabled_ascii max_element_bytes=16384`)

		class := regexp.MustCompile(`cls=(\d+)`).FindStringSubmatch(c.Ask("me k"))[1]
		expectStats(t, c, "items", strings.ReplaceAll("#number=1 #age=7 #mem_requested #evicted=0 #outofmemory", "#", "items:"+class+":"))
		expectStats(t, c, "slabs", strings.ReplaceAll("#chunk_size #get_hits=1 #cmd_set=1 #cas_hits #cas_badval active_slabs total_malloced", "#", class+":"))
		general := statsOf(t, c, "")
		for name := range general {
			if !regexp.MustCompile(`^[a-z_]+$`).MatchString(name) {
				t.Errorf("the exporter cannot read the name %q", name)
			}
		}
		if !regexp.MustCompile(`^\d+\.\d{6}$`).MatchString(general["rusage_user"]) {
			t.Errorf("rusage_user is %q", general["rusage_user"])
		}
	}
}

func TestTheArcusDialectHasEveryItemInClass0(t *testing.T) {
	s, c := startWith(t, asArcus)
	perform(c, "set a 0 0 1|v|get a|stats reset|set b 0 0 200|"+strings.Repeat("v", 200)+"|get a b")
	s.Advance(7 * time.Second)
	expectStats(t, c, "slabs", "0:chunk_size=32768 0:chunks_per_page=1 0:free_chunks=0 0:get_hits=2 0:cmd_set=1 active_slabs=1")
	expectStats(t, c, "items", "items:0:number=2 items:0:age=7 items:0:evicted=0")
}

func TestKeyValueCountingAndReset(t *testing.T) {
	_, c := startWith(t, asMemcached)
	perform(c, "set a:1 0 0 1|1|add a:1 0 0 1|1|cas a:1 0 0 1 0|1|cas no 0 0 1 1|1|get a:1 no no|gat 9 a:1 no|mg a:1 T9|"+
		"incr a:1 1|decr no 1|set b:1 0 0 1|1|set bare 0 0 1|1|delete b:1|delete b:1|set big 0 0 2000000 noreply|"+strings.Repeat("v", 2000000))
	expectStats(t, c, "", `cmd_get=3 get_hits=1 get_misses=2 cmd_set=6 cas_badval=1 cas_misses=1 cmd_cas=2 cmd_touch=3 touch_hits=2
		touch_misses=1 incr_hits=1 decr_misses=1 delete_hits=1 delete_misses=1 cmd_delete=2 store_too_large=1
		store_too_large_noreply=1 curr_items=2 curr_prefixes=1`)
	expectReplies(t, c, "stats reset", "RESET", "mg a:1", "HD")
	expectStats(t, c, "", "cmd_get=1 get_misses=0 cmd_set=0 total_items=0 total_connections=0 curr_items=2 curr_connections=1")
}

// The expected figures are those of Arcus 1.15.0 for the same commands.
func TestCollectionCounting(t *testing.T) {
	_, c := startWith(t, asArcus)
	perform(c, "stats detail on|set x 0 0 1|1|lop create l 0 0 0|lop create l 0 0 0|lop insert x 0 1|x|lop get x 0|lop get l 9|"+
		"lop insert l 99 1|x|lop get no 0|bop insert b 1 1 create 0 0 0|1|bop insert b 1 1|1|bop get b 5|bop get b 1 delete|"+
		"bop incr b 4 1|bop count b 0..9|sop insert s 1 create 0 0 0|a|sop exist s 1|b|bop update b 7 1|x|getattr no|"+
		"setattr l maxcount=5|incr x 1|incr y 1")
	expectStats(t, c, "", `cmd_lop_create=2 lop_create_oks=1 cmd_lop_insert=2 lop_insert_hits=0 cmd_lop_get=3 lop_get_misses=1
		lop_get_none_hits=1 sop_insert_hits=1 sop_exist_hits=1 cmd_bop_insert=2 bop_insert_hits=1 bop_update_none_hits=1 cmd_bop_get=2
		bop_get_elem_hits=1 bop_get_none_hits=1 bop_count_hits=1 bop_incr_none_hits=1 getattr_misses=1 setattr_hits=1`)
	const want = "PREFIX <null> set 1 inc 2 lcs 2 lis 2 lgs 3 lgh 1 sis 1 sih 1 ses 1 seh 1 bis 2 bih 1 bus 1 buh 1 bps 1 bph 1 bgs 2 bgh 2 bns 1 bnh 1 gas 1 sas 1"
	if got := regexp.MustCompile(` [a-z]{3} 0`).ReplaceAllString(strings.Join(c.Lines("stats detail dump"), "|"), ""); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	perform(c, "bop mget 3 2 0..9 5|b c|bop smget 1 1 0..9 5 unique|b|flush_prefix <null>")
	expectStats(t, c, "", "cmd_bop_mget=1 bop_mget_oks=1 cmd_bop_smget=1 bop_smget_oks=1 cmd_flush_prefix=1")
	c.Expect("stats prefixlist operation <null>", "END")
}

func TestDetailInTheMemcachedDialect(t *testing.T) {
	_, c := startWith(t, func(cfg *config.Config) { cfg.DetailOn, cfg.DetailDelimiter = true, '/' })
	perform(c, "set a/1 0 0 1|v|get a/1 a/2 bare b:1|delete a/3|stats detail off|get a/1")
	c.Expect("stats detail dump", "PREFIX a get 2 hit 1 set 1 del 1")
	c.Receive("END\r\n")
	expectReplies(t, c, "stats reset", "RESET", "stats detail dump", "END")
}

func TestListingPrefixesHasALimit(t *testing.T) {
	const tooMany = "CLIENT_ERROR invalid: too many prefixes"
	_, c := startWith(t, func(cfg *config.Config) { cfg.Dialect, cfg.DetailOn = config.Arcus, true })
	storeKeys(c, "p%d:k", 700, 1)
	expectStats(t, c, "", "curr_prefixes=700")
	binary := dialNarrow(t, c.Socket().RemoteAddr())
	expectStatus(t, binary, binarytest.Packet{Opcode: binarytest.Stat, Key: "prefixes"}, 0x04)
	expectStatus(t, binary, binarytest.Packet{Opcode: binarytest.Noop}, 0)
	expectReplies(t, c, "config max_stats_prefixes 699", "END", "stats prefixes", tooMany, "stats detail dump", tooMany,
		"config max_stats_prefixes 700", "END")
	for _, command := range []string{"stats prefixes", "stats prefixlist item", "stats prefixlist operation", "stats detail dump"} {
		if lines := slices.Compact(slices.Sorted(slices.Values(c.Lines(command)))); len(lines) != 700 {
			t.Errorf("%s has %d lines", command, len(lines))
		}
	}
	expectReplies(t, c, "config max_stats_prefixes 1", "END", "stats prefixlist item p1 p2", tooMany)
}

func TestSizes(t *testing.T) {
	_, c := startWith(t, asMemcached)
	expectStats(t, c, "sizes", "sizes_status=disabled")
	_, c = startWith(t, func(cfg *config.Config) { cfg.TrackSizes = true })
	storeKeys(c, "small%03d", 100, 1)
	storeKeys(c, "large%d", 3, 900)
	lines := c.Lines("stats sizes")
	if !regexp.MustCompile(`^STAT \d\d 100;STAT \d{3,4} 3$`).MatchString(strings.Join(lines, ";")) {
		t.Errorf("%q", lines)
	}
}

func TestConnsAndWorkersCoverEveryWorker(t *testing.T) {
	s, c := startWith(t, asMemcached)
	addresses := []string{"tcp:" + c.Socket().LocalAddr().String()}
	for range 39 {
		other := s.Dial()
		other.Expect("get k", "END")
		addresses = append(addresses, "tcp:"+other.Socket().LocalAddr().String())
	}
	s.Advance(5 * time.Second)
	conns, idle := statsOf(t, c, "conns"), 0
	for name, value := range conns {
		if fd, ok := strings.CutSuffix(name, ":addr"); ok && conns[fd+":listen_addr"] == "tcp:"+s.Addr() {
			addresses = slices.DeleteFunc(addresses, func(a string) bool { return a == value })
			if conns[fd+":secs_since_last_cmd"] == "5" {
				idle++
			}
		}
	}
	if len(addresses) > 0 || idle != 39 {
		t.Errorf("%q are missing, and %d are idle", addresses, idle)
	}
	expectStats(t, c, "workers", "0:connections=20 1:connections=20 0:operations=19 1:operations=20 1:busy_microseconds")
}

func TestConnsListsEachOfManyConnectionsOnce(t *testing.T) {
	const others = 600
	s, c := startWith(t, asMemcached)
	want := []string{"tcp:" + c.Socket().LocalAddr().String()}
	for range others {
		other := s.Dial()
		other.Expect("mn", "MN")
		want = append(want, "tcp:"+other.Socket().LocalAddr().String())
	}
	var got []string
	for _, line := range c.Lines("stats conns") {
		if _, address, ok := strings.Cut(line, ":addr "); ok {
			got = append(got, address)
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("%d connections are listed for %d, or not the same", len(got), len(want))
	}
}

func TestHotKeys(t *testing.T) {
	s, c := startWith(t, asMemcached)
	for i, conn := range []*texttest.Conn{c, s.Dial()} {
		perform(conn, strings.Repeat("get hot|", 100)+strings.Repeat("mg YSBiCg== b|", 30)+"get cold"+strconv.Itoa(i))
	}
	expectStats(t, c, "hotkeys 2", "requests=262 window_seconds=1 1:key=hot 1:requests=200 2:key=a%20b%0A 2:requests=60")
	s.Advance(20 * time.Second)
	if got := statsOf(t, c, "hotkeys"); got["requests"] != "0" || len(got) != 2 {
		t.Errorf("later there is %v", got)
	}
	c.Expect("stats hotkeys 0", "CLIENT_ERROR usage: stats hotkeys [1..100]")
}
