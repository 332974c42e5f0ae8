package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/bench/internal/fake"
	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
)

// TestMain lets the test binary stand in for a server: "serve KIND [memcached's flags]".
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "serve" {
		serve(os.Args[2])
	}
	quivertest.Main(m)
}

func serve(kind string) {
	pflag.CommandLine.ParseErrorsAllowlist.UnknownFlags = true
	port, mib := pflag.IntP("port", "p", 0, ""), pflag.IntP("memory", "m", 0, "")
	pflag.Parse()
	s := &fake.Server{Capacity: *mib << 20}
	switch kind {
	case "broken":
		log.Fatal("no such engine")
	case "half":
		s.Capacity, s.Plain = s.Capacity/2, true
	case "wrong":
		s.Alter = func(reply []byte) []byte { return bytes.Replace(reply, []byte(" 0 100"), []byte(" 1 100"), 1) }
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(*port))
	if err != nil {
		log.Fatal(err)
	}
	s.Serve(listener)
}

func child(kind string) string { return kind + "=" + shellquote.Join(os.Args[0], "serve", kind) }

// invoke runs a command line, and checks that it leaves no child, living or dead.
func invoke(t *testing.T, line string, more ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	err := Run(t.Context(), append(strings.Fields(line), more...), &out, io.Discard)
	if pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); err == nil {
		t.Errorf("%s left a child behind (wait4 gave %d)", line, pid)
	}
	return out.String(), err
}

func readReport(t *testing.T, dir string) (r report.Report, tables map[string]*report.Table) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "report.json"))
	must.Succeed(t, err)
	must.Succeed(t, json.Unmarshal(data, &r))
	tables = map[string]*report.Table{}
	for _, table := range r.Tables {
		tables[table.Name] = table
	}
	return r, tables
}

const brief = " --timeout 1m --rounds 2 --round-time 5ms --keys 2 --connections 2 "

func TestRunAtAFixedRate(t *testing.T) {
	out, err := invoke(t, "run --json --timeout 1m --rate 2000 --duration 50ms --keys 10 --sets 0 --multiget 2 --zipf 1 --server", (&fake.Server{}).Start(t))
	must.Succeed(t, err)
	var r runResult
	must.Succeed(t, json.Unmarshal([]byte(out), &r))
	// The fake charges a millisecond for each request, and for one stats.
	if r.Requests != 100 || r.Hits != 200 || int(r.PerCPUSecond) != 990 || r.Lag == nil {
		t.Errorf("got %s", out)
	}
}

func TestRunCountsMisses(t *testing.T) {
	out, err := invoke(t, "run --no-fill --timeout 1m --rate 1000 --duration 10ms --sets 0 --server", (&fake.Server{}).Start(t))
	if err != nil || !strings.Contains(out, "0 hits, 10 misses") {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestReport(t *testing.T) {
	dir := t.TempDir()
	out, err := invoke(t, "report"+brief+`--depths 4,1 --value-size 20000-30000
		--parts depth,density,misses,latency,growth,sweep --workload single
		--density-memory 1 --value-sizes 500,1000 --collections 1 --patterns scan --memory 1,2 --trace-requests 20000
		--scenarios steady,evicting,growing,load --window 20ms --scenario-rounds 1 --item-counts 10,100 --connection-counts 1,5
		--workers 1,2 --out`, dir, child("whole"), child("half"))
	must.Succeed(t, err)
	_, tables := readReport(t, dir)
	for name, rows := range map[string]int{
		"depth": 2, "density": 2, "elements": 5, "misses-scan": 2, "latency-p99": 3, "load": 5, "growth-items": 2, "growth-connections": 2, "sweep": 2,
	} {
		if tables[name] == nil || len(tables[name].Rows) != rows {
			t.Fatalf("want %d rows of %s in:\n%s", rows, name, out)
		}
		if _, err := os.Stat(filepath.Join(dir, name+".svg")); err != nil {
			t.Error(err)
		}
	}
	if cells := tables["misses-scan"].Rows[0].Cells; cells["whole"].Median >= cells["half"].Median {
		t.Errorf("the larger cache misses no less:\n%s", out)
	}
	if !strings.Contains(out, "Recommended for half: -t ") {
		t.Errorf("no recommendation in:\n%s", out)
	}
}

func TestCompareLeavesOutServersWithoutCollections(t *testing.T) {
	dir := t.TempDir()
	out, err := invoke(t, "compare --workload btree,single"+brief+"--out", dir, child("whole"), child("half"))
	must.Succeed(t, err)
	_, tables := readReport(t, dir)
	single, btree := tables["speed"].Rows[0].Cells, tables["speed"].Rows[1].Cells
	if len(single["half"].Samples) != 2 || single["half"].Advantage == nil || len(btree) != 1 || !strings.Contains(out, "half has no collections") {
		t.Errorf("got:\n%s", out)
	}
}

func TestExpiryFallsWithinTheRun(t *testing.T) {
	out, err := invoke(t, "latency --scenarios expiring --expiring 10 --keys 10 --rate 100 --window 10ms --scenario-rounds 1 --timeout 1m", child("whole"))
	if err != nil || !strings.Contains(out, "| expiring |") {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestAFailedPartKeepsTheOthers(t *testing.T) {
	dir := t.TempDir()
	_, err := invoke(t, "report --parts compare,growth --workload single --item-counts 5 --connection-counts 1"+brief+"--out", dir, child("whole"), child("wrong"))
	if err == nil || !strings.HasPrefix(err.Error(), "compare: wrong: wrong reply") {
		t.Errorf("got %v", err)
	}
	if r, tables := readReport(t, dir); len(r.Failures) == 0 || tables["speed"] != nil || tables["growth-items"] == nil {
		t.Errorf("got %+v", r)
	}
}

func TestErrorsTakeOneLine(t *testing.T) {
	good, address := child("whole"), (&fake.Server{Plain: true}).Start(t)
	run := func(words ...string) []string { return slices.Concat([]string{"run", "--server", address}, words) }
	for want, args := range map[string][]string{
		"unknown command":           {"comprae"},
		"--depth is 0":              run("--depth", "0"),
		"--zipf is NaN":             run("--zipf", "NaN"),
		"--duration is 0s":          run("--duration", "0"),
		"takes no --depth":          run("--rate", "1", "--depth", "2"),
		"unknown workload":          run("--workload", "x"),
		"over 4 GiB":                run("--value-size", "1000000", "--depth", "1000"),
		"has no collections":        run("--workload", "btree"),
		"has no meta commands":      run("--workload", "meta"),
		"has no binary protocol":    run("--workload", "binary"),
		"half has no meta commands": {"compare", "--workload", "meta", child("half")},
		"cannot be made small":      {"compare", "--workload", "evicting", good + " -p {port}"},
		"name the servers":          {"compare"},
		"not found":                 {"compare", "no-such-program-here"},
		"nterminated":               {"compare", "'x"},
		"unknown placeholder":       {"compare", good + " {prot}"},
		"needs {port}":              {"compare", good + " -m {memory}"},
		"needs {memory}":            {"density", good + " -p {port}"},
		"no such engine":            {"compare", child("broken")},
		"not among those allowed":   {"compare", "--server-cpus", "1023", good},
		`--parts has no "x"`:        {"report", "--parts", "x", good},
		"which a cluster needs":     {"cluster", good},
		"no-such-proxy":             {"cluster", "--zookeeper", "127.0.0.1:1", "--twemproxy", "no-such-proxy", good},
		"names none":                {"latency", "--peer", "x", good},
		"holds no .xz file":         {"misses", "--trace", t.TempDir(), good},
		"bench.go: not an xz":       {"misses", "--trace", "bench.go", good},
		"bench.go: not a director":  {"compare", "--out", "bench.go", good},
	} {
		_, err := invoke(t, "", args...)
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "\n") {
			t.Errorf("%q: got %q, want %q", args, text, want)
		}
	}
}
