package protocol

import "time"

// Cluster is the server's place in a cluster. A worker may call any method but
// SetEnsemble and Rejoin, which wait for the network.
type Cluster interface {
	// Ready reports whether the node is registered, and Connected whether it has a link to ZooKeeper.
	Ready() bool
	Connected() bool
	Service() string
	Timeout() time.Duration

	Ensemble() string
	SetEnsemble(list string) error
	Rejoin() error
	// Depart begins to leave for good.
	Depart()

	// ScrubStale starts dropping the keys that belong to other nodes.
	ScrubStale() error

	FailStop() bool
	SetFailStop(on bool)
	Heartbeat() (timeout, failStop time.Duration)
	// These two report false for a value out of bounds.
	SetBeatTimeout(time.Duration) bool
	SetBeatFailStop(time.Duration) bool
}

var failStopTunable = Tunable{
	Name: "zkfailstop", InCluster: true,
	Get: func(s *Server) string {
		if s.Cluster.FailStop() {
			return "on"
		}
		return "off"
	},
	Set: func(s *Server, text string) error {
		if text != "on" && text != "off" {
			return ErrBadValue
		}
		s.Cluster.SetFailStop(text == "on")
		return nil
	},
}

// beatTunable makes a tunable of one of the heartbeat's two times, in milliseconds.
func beatTunable(name string, pick func(timeout, failStop time.Duration) time.Duration, set func(Cluster, time.Duration) bool) Tunable {
	t := numeric(name, false, func(s *Server) int64 { return pick(s.Cluster.Heartbeat()).Milliseconds() }, func(s *Server, ms int64) error {
		if !set(s.Cluster, time.Duration(ms)*time.Millisecond) {
			return ErrBadValue
		}
		return nil
	})
	t.InCluster = true
	return t
}
