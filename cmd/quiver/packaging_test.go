package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

// find returns the first group of a pattern that a file must match.
func find(t *testing.T, file, pattern string) string {
	t.Helper()
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(string(must.Get(os.ReadFile(file))))
	if match == nil {
		t.Fatalf("nothing in %s matches %s", file, pattern)
	}
	return match[1]
}

func startWithMetrics(t *testing.T) *servertest.Server {
	t.Helper()
	return servertest.Start(t, func(cfg *config.Config, _ *server.Options) {
		cfg.MetricsAddress, cfg.Limits.MemoryBytes = "127.0.0.1:0", 8<<20
	})
}

// fetch returns a page of a server's metrics address.
func fetch(t *testing.T, s *servertest.Server, path string) string {
	t.Helper()
	response := must.Get(http.Get("http://" + s.MetricsAddr().String() + path))
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", path, response.Status)
	}
	return string(must.Get(io.ReadAll(response.Body)))
}

func TestTheDashboardAsksOnlyForWhatIsServed(t *testing.T) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	must.Succeed(t, json.Unmarshal(must.Get(os.ReadFile("grafana.json")), &dashboard))
	s := startWithMetrics(t)
	var reads strings.Builder // The estimate is served only after some.
	for id := range 50_000 {
		reads.WriteString("mg " + strconv.Itoa(id) + " q\r\n")
	}
	s.Dial().Expect(reads.String()+"mn", "MN")
	s.Advance(3 * time.Second)
	page := fetch(t, s, "/metrics")
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			checkQuery(t, page, variable.Query, "")
		}
	}
	if len(dashboard.Panels) == 0 {
		t.Fatal("no panels")
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			checkQuery(t, page, target.Expr, target.LegendFormat)
		}
	}
}

var (
	metricUse = regexp.MustCompile(`(rate\()?\b((?:quiver|process|go)_\w+)`)
	labelUse  = regexp.MustCompile(`by \(([^)]*)\)|{{(\w+)}}`)
)

// checkQuery checks that metrics exist, that counters and nothing else are under
// rate, and that each label of the grouping and the legend exists.
func checkQuery(t *testing.T, page, query, legend string) {
	t.Helper()
	uses := metricUse.FindAllStringSubmatch(query, -1)
	if len(uses) == 0 {
		t.Errorf("%s names no metric", query)
	}
	for _, use := range uses {
		rated, name := use[1] != "", use[2]
		series := regexp.MustCompile(`(?m)^` + name + `[{ ].*`).FindString(page)
		if series == "" {
			t.Errorf("%s is not served", name)
		} else if gauge := strings.Contains(page, "# TYPE "+name+" gauge\n"); gauge == rated {
			t.Errorf("%s: %s is a gauge: %v, and under rate: %v", query, name, gauge, rated)
		}
		for _, labels := range labelUse.FindAllStringSubmatch(query+legend, -1) {
			for label := range strings.SplitSeq(labels[1]+labels[2], ", ") {
				if label != "instance" && !strings.Contains(series, label+`="`) {
					t.Errorf("%s has no label %s", name, label)
				}
			}
		}
	}
}

const example = "kubernetes.yaml"

// pod returns the arguments and the environment that the Kubernetes example gives a pod with an address.
func pod(t *testing.T, ip string) (args, env []string) {
	t.Helper()
	must.Succeed(t, json.Unmarshal([]byte(find(t, example, `args: (.*)`)), &args))
	env = []string{
		find(t, "Dockerfile", `^ENV (QUIVER_.*)`),
		find(t, example, `name: (\w+)\s+valueFrom:\s+fieldRef: {fieldPath: status.podIP}`) + "=" + ip,
	}
	for _, name := range []string{"QUIVER_ZOOKEEPER", "QUIVER_SERVICE"} {
		env = append(env, name+"="+find(t, example, name+`: "(.*)"`))
	}
	return args, env
}

func TestTheKubernetesExampleFitsTheImageAndTheServer(t *testing.T) {
	const ip = "10.1.2.3"
	command, err := config.Parse(pod(t, ip))
	must.Succeed(t, err)
	cfg := command.Config
	if c := cfg.Cluster; !c.Enabled() || c.Service == "" || c.Advertise.Addr().String() != ip || c.ListenOnPublished || len(command.Notices) > 0 {
		t.Errorf("the cluster's settings are %+v, with the notices %q", c, command.Notices)
	}
	seconds := func(pattern string) time.Duration {
		return time.Duration(must.Get(strconv.Atoi(find(t, example, pattern)))) * time.Second
	}
	const maxHandOver = 10 * time.Minute
	// The last few are for clients to go, and for leaving ZooKeeper.
	needed := seconds(`sleep: {seconds: (\d+)`) + maxHandOver + 20*time.Second
	if grace := seconds(`terminationGracePeriodSeconds: (\d+)`); grace < needed {
		t.Errorf("a pod has %v to stop, and may need %v", grace, needed)
	}
	if want := ":" + find(t, example, `memcache, containerPort: (\d+)`); len(cfg.Listeners) != 1 || cfg.Listeners[0].Address != want {
		t.Errorf("listeners %v, want only %s", cfg.Listeners, want)
	}
	if want := "0.0.0.0:" + find(t, example, `metrics, containerPort: (\d+)`); cfg.MetricsAddress != want {
		t.Errorf("metrics at %s, want %s", cfg.MetricsAddress, want)
	}
	if limit := int64(must.Get(strconv.Atoi(find(t, example, `limits: {memory: (\d+)Mi`)))) << 20; limit <= cfg.Limits.MemoryBytes+server.HeapBytes(&cfg, cfg.MaxConnections) {
		t.Errorf("%d bytes cannot hold the cache and its buffers", limit)
	}
	for _, probe := range []string{"readiness", "liveness"} {
		fetch(t, startWithMetrics(t), find(t, example, probe+`Probe:\s+httpGet: {path: (\S+),`))
	}
}

func TestTheUnitKeepsTryingWhileANameDoesNotResolve(t *testing.T) {
	const unit = "quiver.service"
	if interval := find(t, unit, `^StartLimitIntervalSec=(.*)`); interval != "0" {
		t.Errorf("systemd limits the starts within %s", interval)
	}
	final := strings.Fields(find(t, unit, `^RestartPreventExitStatus=(.*)`))
	// Go's own resolver refuses this name without asking any server.
	for _, flag := range []string{"--listen=no..name", "--metrics=no..name:0", "--zookeeper=no..name"} {
		q := prepare(t, "-p", "-1", flag)
		q.Env = append(q.Env, "GODEBUG=netdns=go")
		q.Launch()
		if code := q.Wait(); code == 0 || slices.Contains(final, strconv.Itoa(code)) || !strings.Contains(q.Log(), "no such host") {
			t.Errorf("%s: exit code %d", flag, code)
		}
	}
}

func TestTheUnitGivesUpOnATypingError(t *testing.T) {
	const unit = "quiver.service"
	variable, final := find(t, unit, `^Environment=(.*)`), find(t, unit, `^RestartPreventExitStatus=(.*)`)
	for _, flag := range []string{"--memroy=64", "-ono_such_option", "-mmany"} {
		q := prepare(t, "-p", "-1", flag)
		q.Env = append(q.Env, variable)
		q.Launch()
		if code := q.Wait(); strconv.Itoa(code) != final {
			t.Errorf("%s: exit code %d, want %s", flag, code, final)
		}
	}
	q := prepare(t, "-p", "-1", "-t", "1")
	q.Env = append(q.Env, variable)
	q.start().Stop()
	if strings.Contains(q.Log(), strictExit) {
		t.Errorf("the log has a warning:\n%s", q.Log())
	}
}

func TestThePackagesDefaultsStayOnLoopback(t *testing.T) {
	command, err := config.Parse(strings.Fields(find(t, "debian/default", `^OPTIONS="(.*)"`)), nil)
	must.Succeed(t, err)
	if listeners := command.Config.Listeners; len(listeners) != 1 || listeners[0].Address != "127.0.0.1:11211" || len(command.Notices) > 0 {
		t.Errorf("listeners %v, notices %q", listeners, command.Notices)
	}
}
