package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/observe/report"
)

// ownershipFamilies have no samples outside a cluster.
func ownershipFamilies() []family {
	type view = cluster.Ownership
	inCluster := func(name, help string, kind prometheus.ValueType, read func(view) float64) family {
		return family{name, help, kind, nil, func(s *report.Source, _ *report.Totals, emit emitter) {
			if s.Cluster != nil {
				emit(read(s.Cluster.Ownership()))
			}
		}}
	}
	return []family{
		inCluster("quiver_cluster_share", "The part of the ring that the node's member owns, from 0 to 1.", gauge, func(v view) float64 { return v.Share }),
		inCluster("quiver_cluster_target_share", "The part that it will own once the keys have moved.", gauge, func(v view) float64 { return v.TargetShare }),
		inCluster("quiver_cluster_settled", "1 while every member owns its target.", gauge, func(v view) float64 { return oneIf(v.Settled) }),
		inCluster("quiver_cluster_draining", "1 once the node has been told to give all its keys away.", gauge, func(v view) float64 { return oneIf(v.Draining) }),
		inCluster("quiver_handover_sending", "1 while the node copies keys to other members.", gauge, func(v view) float64 { return oneIf(v.Moving.Sending) }),
		inCluster("quiver_handover_receiving", "1 while other members copy keys to the node.", gauge, func(v view) float64 { return oneIf(v.Moving.Receiving) }),
		inCluster("quiver_handover_progress", "How much of that copy is done, from 0 to 1.", gauge, func(v view) float64 { return v.Moving.Done }),
		inCluster("quiver_handover_keys_out_total", "Keys that the node has copied to other members.", counter, func(v view) float64 { return float64(v.Moving.KeysSent) }),
		inCluster("quiver_handover_keys_in_total", "Keys that other members have copied to the node.", counter, func(v view) float64 { return float64(v.Moving.KeysReceived) }),
	}
}
