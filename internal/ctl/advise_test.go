package ctl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/cache/sizing"
	"github.com/quiver-cache/quiver/internal/textconn"
)

func TestMemoryAdvice(t *testing.T) {
	for want, ratios := range map[string][]float64{
		"With -m 256 the hit ratio would rise from 70.0% to about 90.0%, which is 67% fewer": {.5, .6, .7, .8, .9, .91},
		"With -m 128 the hit ratio would rise from 98.0% to about 99.5%":                     {.9, .95, .98, .995, .995, .995},
		"keep -m 64":             {.5, .7, .9, .9, .901, .905},
		"-m 32 would have done":  {.9, .999, 1, 1, 1, 1},
		"has seen too few reads": nil,
	} {
		var estimates []estimate
		for i, ratio := range ratios {
			estimates = append(estimates, estimate{sizing.Factors[i], int64(64 * sizing.Factors[i]), ratio})
		}
		if got := memoryAdvice(nil, estimates); !strings.Contains(got, want) {
			t.Errorf("%v: got %q, want %q", ratios, got, want)
		}
	}
}

func TestNoEstimateIsForLessThanOneMiB(t *testing.T) {
	stats := textconn.Stats{{Name: "limit_maxbytes", Value: "2097152"}}
	for _, factor := range sizing.Factors {
		stats = append(stats, textconn.Stat{Name: fmt.Sprint("estimate_hit_ratio_", 100*factor), Value: "1"})
	}
	if got := readEstimates(stats); got[0] != (estimate{0.5, 1, 1}) {
		t.Errorf("got %v", got)
	}
}

func TestWorkerAdvice(t *testing.T) {
	for want, workers := range map[string][]workerRow{
		"Raise -t from 2 to 4":       {{Busy: .9}, {Busy: .8}},
		"A higher -t would not help": {{Busy: .95}, {Busy: .1}},
		"-t 2 is enough":             {{Busy: .4}, {Busy: .1}},
	} {
		if got := workerAdvice(workers); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
