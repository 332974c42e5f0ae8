package bench

import (
	"errors"

	"github.com/quiver-cache/quiver/bench/internal/study"
)

// replicationPart is left out of the report, since it needs ZooKeeper.
var replicationPart = part{
	name: "replication", summary: "Measure what a replica costs Quiver's master",
	measure: (*study.Lab).MeasureReplication, declare: replicationFlags, example: "--zookeeper 127.0.0.1:2181 ./quiver", timed: true,
}

func replicationFlags(f *flags, s *setup) { zooKeeperFlag(f, s, "a replication group") }

// zooKeeperFlag is for the parts that compare one server, alone and as a member of something.
func zooKeeperFlag(f *flags, s *setup, something string) {
	f.StringVar(&s.lab.ZooKeeper, "zookeeper", "", "`servers` of a ZooKeeper in which to make services named quiver-bench*")
	f.then(func() error {
		switch {
		case s.lab.ZooKeeper == "":
			return errors.New("give --zookeeper, which " + something + " needs")
		case len(s.lab.Servers) != 1:
			return errors.New("name one server, which is compared with itself")
		}
		return nil
	})
}
