package ctl

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/cache/sizing"
	"github.com/quiver-cache/quiver/internal/textconn"
)

const (
	// A change of memory matters if it changes the hit ratio by leastGain, or the misses by
	// leastShareOfMisses. The second counts only above noiseGain, which chance alone can give.
	leastGain, leastShareOfMisses, noiseGain = 0.02, 0.2, 0.003

	// Workers need relief above tooBusy, and are advised so as to be wellUsed.
	tooBusy, wellUsed = 0.75, 0.5
)

// advice is the result of Advise, and its JSON.
type advice struct {
	// Estimates is empty if the server has none.
	Estimates []estimate `json:"estimates"`
	Memory    string     `json:"memory"`
	Workers   string     `json:"workers"`
}

type estimate struct {
	Factor   float64 `json:"factor"`
	MiB      int64   `json:"memory_mib"`
	HitRatio float64 `json:"hit_ratio"`
}

// Advise charts the server's estimates, and watches its workers for an interval.
func Advise(ctx context.Context, c *textconn.Conn, out Output, interval time.Duration) error {
	if interval <= 0 {
		return errors.New("--interval must be positive")
	}
	before, err := takeFigures(c)
	if err != nil {
		return err
	}
	if before.general.Get("estimate_state") == "" {
		return errors.New("this server makes no estimates: it is not Quiver, or an older one")
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(interval):
	}
	after, err := takeFigures(c)
	if err != nil {
		return err
	}
	estimates := readEstimates(after.general)
	a := advice{estimates, memoryAdvice(after.general, estimates), workerAdvice(newFrame("", before, after).Workers)}
	if out.JSON {
		return out.Value(a)
	}
	_, err = fmt.Fprintf(out, "%sMemory: %s\nWorkers: %s\n", chart(estimates), a.Memory, a.Workers)
	return err
}

func readEstimates(stats textconn.Stats) []estimate {
	estimates := []estimate{}
	for _, factor := range sizing.Factors {
		name, mib := fmt.Sprint("estimate_hit_ratio_", 100*factor), factor*stats.Number("limit_maxbytes")/(1<<20)
		if stats.Get(name) != "" && (mib >= 1 || factor >= 1) { // No -m is less than 1.
			estimates = append(estimates, estimate{factor, int64(math.Ceil(mib)), stats.Number(name)})
		}
	}
	return estimates
}

func chart(estimates []estimate) string {
	if len(estimates) == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%8s  %s\n", "-m", "estimated hit ratio")
	for _, e := range estimates {
		fmt.Fprintf(&text, "%8d  %s", e.MiB, bar(e.HitRatio, 40))
		if e.Factor == 1 {
			text.WriteString("  now")
		}
		text.WriteString("\n")
	}
	return text.String() + "\n"
}

// matters reports whether the better hit ratio is worth having.
func matters(worse, better estimate) bool {
	gain := better.HitRatio - worse.HitRatio
	return gain >= leastGain || gain >= noiseGain && gain >= leastShareOfMisses*(1-worse.HitRatio)
}

func memoryAdvice(stats textconn.Stats, estimates []estimate) string {
	present := slices.IndexFunc(estimates, func(e estimate) bool { return e.Factor == 1 })
	switch state := stats.Get("estimate_state"); {
	case state == "off" && stats.Number("extstore_limit_maxbytes") > 0:
		return fmt.Sprintf("a server with flash makes no estimate. It has evicted %s items from memory and %s from flash.",
			count(stats.Number("evictions")), count(stats.Number("extstore_objects_evicted")))
	case state == "off":
		return fmt.Sprintf("a server with -M makes no estimate. It has refused %s stores for lack of memory.", count(stats.Number("store_no_memory")))
	case present < 0:
		return "the server has seen too few reads to say. Ask again after more traffic."
	}
	now, most := estimates[present], estimates[len(estimates)-1]
	// The least memory that leaves nothing that matters to be gained.
	enough := estimates[slices.IndexFunc(estimates, func(e estimate) bool { return !matters(e, most) })]
	switch {
	case enough.Factor > 1:
		return fmt.Sprintf("more would help. With -m %d the hit ratio would rise from %s to about %s, which is %.0f%% fewer misses.",
			enough.MiB, percent(now.HitRatio), percent(enough.HitRatio), 100*(enough.HitRatio-now.HitRatio)/(1-now.HitRatio))
	case enough.Factor == 1:
		return fmt.Sprintf("keep -m %d. More would hardly raise the hit ratio, and less would lower it.", now.MiB)
	default:
		return fmt.Sprintf("more would not help. So far -m %d would have done as well, but it would keep unread sessions and locks for less time.", enough.MiB)
	}
}

func workerAdvice(workers []workerRow) string {
	if len(workers) == 0 {
		return "the server does not say how busy they are."
	}
	var total, busiest float64
	for _, w := range workers {
		total, busiest = total+w.Busy, max(busiest, w.Busy)
	}
	switch mean := total / float64(len(workers)); {
	case mean > tooBusy:
		return fmt.Sprintf("they are %.0f%% busy. Raise -t from %d to %.0f if the host has that many CPUs, or else add a node.",
			100*mean, len(workers), math.Ceil(total/wellUsed))
	case busiest > tooBusy:
		return fmt.Sprintf("one is %.0f%% busy and the mean is %.0f%%. A higher -t would not help: spread the load over more connections.", 100*busiest, 100*mean)
	default:
		return fmt.Sprintf("-t %d is enough. The busiest is %.0f%% busy.", len(workers), 100*busiest)
	}
}
