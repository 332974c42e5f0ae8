package bench

import (
	"time"

	"github.com/quiver-cache/quiver/bench/internal/study"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// flashPart is left out of the report, since it needs a disk and servers that take ext_path.
var flashPart = part{
	name: "flash", summary: "Compare what servers keep on flash, what a hit there costs, and what it costs hits in memory",
	measure: (*study.Lab).MeasureFlash, declare: flashFlags, example: "--dir /data ./quiver memcached",
}

func flashFlags(f *flags, s *setup) {
	o := &s.lab.Flash
	f.number(&o.MemoryMiB, "memory", 64, 8, maxMiB, "`MiB` of each server's memory")
	f.number(&o.MiB, "data", 600, 1, 64<<10, "`MiB` of keys and values")
	f.number(&o.ValueBytes, "value-size", 4000, 1000, workload.MaxValueBytes/2, "`bytes` in a value")
	f.number(&s.lab.Rounds, "rounds", 7, 1, 1000, "rounds of each workload")
	f.duration(&s.lab.RoundTime, "round-time", time.Second, "how long each round sends")
	f.StringVar(&o.Dir, "dir", "", "`directory` on the disk to measure (default: the temporary one)")
	f.then(func() error {
		return within("data", o.MiB, 1, (workload.MaxKeys-study.SmallKeys)*(workload.KeyBytes+o.ValueBytes)>>20)
	})
}
