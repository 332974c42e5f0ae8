package report

import (
	"fmt"

	"github.com/quiver-cache/quiver/internal/cache/sizing"
)

// estimate says what the hit ratio would be with other memory limits, or why that is not known.
func (r *Report) estimate() {
	estimate, offered := r.source.Cache.Estimate()
	switch {
	case !offered:
		r.add("estimate_state", "off")
		return
	case !estimate.Ready:
		r.add("estimate_state", "too_few_reads")
	default:
		r.add("estimate_state", "ready")
		for i, factor := range sizing.Factors {
			r.add(fmt.Sprint("estimate_hit_ratio_", 100*factor), fmt.Sprintf("%.4f", estimate.HitRatios[i]))
		}
	}
	r.add("estimate_sampled_reads", estimate.SampledReads)
}
