package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/quiver-cache/quiver/internal/cluster/replication"
	"github.com/quiver-cache/quiver/internal/observe/report"
)

// groupFamilies have no samples outside a replication group.
func groupFamilies() []family {
	type status = replication.Status
	inGroup := func(name, help string, kind prometheus.ValueType, read func(status) float64) family {
		return family{name, help, kind, nil, func(s *report.Source, _ *report.Totals, emit emitter) {
			if s.Group != nil {
				emit(read(s.Group.Status()))
			}
		}}
	}
	return []family{
		{"quiver_repl_role", "1 for the node's role in its group: master, replica, syncing or waiting.", gauge, []string{"group", "role"}, readRole},
		inGroup("quiver_repl_term", "How many masters the group has had.", gauge, func(s status) float64 { return float64(s.Term) }),
		inGroup("quiver_repl_writable", "1 on a master that takes writes.", gauge, func(s status) float64 { return oneIf(s.Writable) }),
		inGroup("quiver_repl_replicas", "Replicas that a master has in sync.", gauge, func(s status) float64 { return float64(s.Replicas) }),
		inGroup("quiver_repl_lag_bytes", "How far a replica, or a master's slowest, is behind.", gauge, func(s status) float64 { return float64(s.LagBytes) }),
		inGroup("quiver_repl_full_copies_total", "Full copies that the node has begun to send or receive.", counter, func(s status) float64 { return float64(s.Copies) }),
	}
}

func readRole(s *report.Source, _ *report.Totals, emit emitter) {
	if s.Group == nil {
		return
	}
	own := s.Group.Status().Role
	for _, role := range replication.Roles {
		emit(oneIf(role == own), s.Config.Cluster.Group, role)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
