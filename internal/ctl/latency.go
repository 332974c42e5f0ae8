package ctl

import (
	"context"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/textconn"
)

// probesPerFrame is small, so that the probes do not show in the server's figures.
const probesPerFrame = 20

// latency is how long the server took to answer, as a client sees it: the network, and the wait for a worker.
type latency struct {
	Median  float64 `json:"median"`
	Slowest float64 `json:"slowest"`
}

// measureLatency spreads its probes over the time until end, and returns then. It makes at least one.
func measureLatency(ctx context.Context, c *textconn.Conn, end time.Time) (latency, error) {
	var times []float64
	for left := probesPerFrame; left > 0 && (len(times) == 0 || time.Until(end) > 0); left-- {
		sent := time.Now()
		if _, err := c.Ask("version"); err != nil {
			return latency{}, err
		}
		times = append(times, time.Since(sent).Seconds())
		if !sleep(ctx, time.Until(end)/time.Duration(left)) {
			return latency{}, ctx.Err()
		}
	}
	slices.Sort(times)
	return latency{Median: times[len(times)/2], Slowest: times[len(times)-1]}, nil
}
