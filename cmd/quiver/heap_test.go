package main

import (
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

// collectorLimit asks a running server for the limit that its runtime has.
func collectorLimit(metricsAddress string) float64 {
	response := must.Get(http.Get("http://" + metricsAddress + "/metrics"))
	defer response.Body.Close()
	_, rest, _ := strings.Cut(string(must.Get(io.ReadAll(response.Body))), "\ngo_gc_gomemlimit_bytes ")
	value, _, _ := strings.Cut(rest, "\n")
	return must.Get(strconv.ParseFloat(value, 64))
}

func TestTheCollectorKeepsToWhatTheLimitsAllow(t *testing.T) {
	const mib = 1 << 20
	for name, test := range map[string]struct {
		variable      string
		before, after float64
	}{
		"defaults":       {"", 224 * mib, 352 * mib},
		"smaller budget": {"QUIVER_EXTENDED=read_buf_mem_limit=8", 168 * mib, 296 * mib},
		"GOMEMLIMIT":     {"GOMEMLIMIT=1GiB", 1024 * mib, 1024 * mib},
		"simple engine":  {"QUIVER_ENGINE=simple", math.MaxInt64, math.MaxInt64},
	} {
		t.Run(name, func(t *testing.T) {
			q := prepare(t, "-p", "-1", "--metrics", "127.0.0.1:0")
			q.Env = append(q.Env, test.variable)
			metrics := q.startWithMetrics()
			before := collectorLimit(metrics)
			q.expect("config maxconns 2048", "END")
			if after := collectorLimit(metrics); before != test.before || after != test.after {
				t.Errorf("the limit is %.0f MiB, and %.0f for twice the connections", before/mib, after/mib)
			}
		})
	}
}
