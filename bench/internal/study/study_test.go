package study

import (
	"slices"
	"testing"
)

func TestRecommendsTheFewestWorkersNearTheBest(t *testing.T) {
	for want, rates := range [][]float64{{100, 104, 90}, {100, 195, 200}, {100, 180, 200}} {
		if got := recommend([]int{1, 2, 4}, rates, 4); got != want {
			t.Errorf("%v: got index %d, want %d", rates, got, want)
		}
	}
	if got := recommend([]int{1, 2, 4}, []float64{100, 200, 300}, 2); got != 1 {
		t.Errorf("on 2 CPUs: got index %d, want 1", got)
	}
	if got := workerCounts(6); !slices.Equal(got, []int{1, 2, 4, 6, 12}) {
		t.Errorf("counts for 6 CPUs are %v", got)
	}
}

func TestTraceValuesGrowOnlyForSmallCaches(t *testing.T) {
	for _, c := range []struct{ keys, percent, size, mib int }{{102_400, 25, 4096, 100}, {20_480, 10, 16384, 32}, {20_484, 25, 6553, 32}} {
		if size, mib := traceCache(c.keys, c.percent); size != c.size || mib != c.mib {
			t.Errorf("%+v: got %d bytes and %d MiB", c, size, mib)
		}
	}
}
