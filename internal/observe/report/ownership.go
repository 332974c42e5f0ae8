package report

import (
	"math"
	"strconv"
)

func (r *Report) ownership() {
	if r.source.Cluster == nil {
		return
	}
	o := r.source.Cluster.Ownership()
	r.add("cluster_layout", o.Version)
	r.add("cluster_share", fraction(o.Share))
	r.add("cluster_target_share", fraction(o.TargetShare))
	r.add("cluster_settled", choose(o.Settled, 1, 0))
	r.add("cluster_draining", choose(o.Draining, 1, 0))
	r.add("handover_sending", choose(o.Moving.Sending, 1, 0))
	r.add("handover_receiving", choose(o.Moving.Receiving, 1, 0))
	r.add("handover_progress", fraction(o.Moving.Done))
	r.add("handover_keys_out", o.Moving.KeysSent)
	r.add("handover_keys_in", o.Moving.KeysReceived)
}

// fraction rounds up, so that only nothing at all reads as 0.
func fraction(f float64) string { return strconv.FormatFloat(math.Ceil(f*1e6)/1e6, 'f', 6, 64) }
