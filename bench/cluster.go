package bench

import (
	"os/exec"

	"github.com/quiver-cache/quiver/bench/internal/study"
)

// clusterPart is left out of the report, since it needs ZooKeeper.
var clusterPart = part{
	name: "cluster", summary: "Measure what Quiver's cluster costs: own keys, forwarding and hand-over",
	measure: (*study.Lab).MeasureCluster, declare: clusterFlags, example: "--zookeeper 127.0.0.1:2181 ./quiver", timed: true,
}

func clusterFlags(f *flags, s *setup) {
	o := &s.lab.Cluster
	zooKeeperFlag(f, s, "a cluster")
	f.StringVar(&o.Twemproxy, "twemproxy", "", "twemproxy's `program` (default: nutcracker, if it is installed)")
	f.number(&o.JoinKeys, "join-keys", 4_000_000, 1000, 100_000_000, "keys in the cluster that a node joins")
	f.number(&o.Joins, "joins", 3, 0, 1000, "joins of each kind to time, each on a fresh cluster")
	f.then(func() (err error) {
		if o.Twemproxy != "" {
			_, err = exec.LookPath(o.Twemproxy)
			return err
		}
		// Debian keeps it off an ordinary user's path.
		for _, name := range []string{"nutcracker", "/usr/sbin/nutcracker"} {
			if path, err := exec.LookPath(name); err == nil {
				o.Twemproxy = path
				break
			}
		}
		return nil
	})
}
