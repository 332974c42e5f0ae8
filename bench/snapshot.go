package bench

import (
	"github.com/quiver-cache/quiver/bench/internal/study"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// snapshotPart is left out of the report, whose other servers have no --snapshot.
var snapshotPart = part{
	name: "snapshot", summary: "Time Quiver's save and load against refilling by pipelined sets",
	measure: (*study.Lab).MeasureSnapshot, declare: snapshotFlags, example: "./quiver",
}

func snapshotFlags(f *flags, s *setup) {
	o := &s.lab.Snapshot
	f.number(&o.MiB, "data", 1024, 1, 64<<10, "`MiB` of keys and values")
	f.number(&o.ValueBytes, "value-size", 100, 1, workload.MaxValueBytes/2, "`bytes` in a value")
	f.number(&o.Rounds, "rounds", 3, 1, 1000, "rounds, each on a fresh server")
	f.StringVar(&o.Dir, "dir", "", "`directory` on the disk to measure (default: the temporary one)")
	f.then(func() error {
		return within("data", o.MiB, 1, workload.MaxKeys*(workload.KeyBytes+o.ValueBytes)>>20)
	})
}
