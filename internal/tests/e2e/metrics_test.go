package e2e

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

func withMetrics(cfg *config.Config) { cfg.MetricsAddress, cfg.AllowShutdown = "127.0.0.1:0", true }

func fetchRoute(t *testing.T, s *servertest.Server, route string, wantStatus int) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + s.MetricsAddr().String() + route)
	must.Succeed(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != wantStatus {
		t.Fatalf("%s: %s, %v", route, response.Status, err)
	}
	return string(body)
}

func TestMetricsSurviveAResetAndHoldNoKey(t *testing.T) {
	s, c := startWith(t, withMetrics)
	perform(c, "set private:k 0 0 1|v|get private:k no|stats reset|get no")
	s.Settle()
	page := fetchRoute(t, s, "/metrics", http.StatusOK)
	for _, line := range []string{
		"quiver_cmd_get_total 3", "quiver_get_hits_total 1", "quiver_curr_items 1", "quiver_connections_total 1", "quiver_ready 1",
		`quiver_worker_operations_total{worker="0"} 4`, `quiver_worker_connections{worker="1"} 0`,
		`quiver_operation_duration_seconds_count{op="get"} 3`, "quiver_turnaround_duration_seconds_count 1",
	} {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("there is no line %q", line)
		}
	}
	expectMatch(t, page, `quiver_memory_bytes{use="items"} [1-9]`)
	if strings.Contains(page, "private") {
		t.Error("a key is on the page")
	}
}

func TestHealthAndReadiness(t *testing.T) {
	s, c := startWith(t, withMetrics)
	fetchRoute(t, s, "/readyz", http.StatusOK)
	c.Expect("shutdown 600", "OK")
	fetchRoute(t, s, "/readyz", http.StatusServiceUnavailable)
	fetchRoute(t, s, "/healthz", http.StatusOK)

	stuck := make(chan struct{})
	defer close(stuck)
	s.Workers[1].Post(func() { <-stuck })
	fetchRoute(t, s, "/healthz", http.StatusServiceUnavailable)
}

func TestProfilesAreOptIn(t *testing.T) {
	s, _ := startWith(t, withMetrics)
	fetchRoute(t, s, "/debug/pprof/heap", http.StatusNotFound)
	s, _ = startWith(t, func(cfg *config.Config) { withMetrics(cfg); cfg.Pprof = true })
	fetchRoute(t, s, "/debug/pprof/heap", http.StatusOK)
	if profile := fetchRoute(t, s, "/debug/pprof/mutex?debug=1", http.StatusOK); !strings.Contains(profile, "sampling period=10\n") {
		t.Errorf("waits for locks are not sampled: %s", profile)
	}
}

func TestATakenMetricsAddressIsAFailureToListen(t *testing.T) {
	s := servertest.Start(t, nil)
	cfg := config.Default()
	cfg.Listeners, cfg.MetricsAddress = []config.Listener{{Network: "tcp", Address: "127.0.0.1:0"}}, s.Addr()
	if _, err := server.New(&cfg, server.Options{}); !errors.Is(err, server.ErrListen) {
		t.Errorf("got %v", err)
	}
}
