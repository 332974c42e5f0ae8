package ctl

import (
	"fmt"

	"github.com/quiver-cache/quiver/internal/textconn"
)

// ownership is what a node of a cluster says of its member's place on the ring.
type ownership struct {
	Share       float64 `json:"share"`
	TargetShare float64 `json:"target_share"`
	Settled     bool    `json:"settled"`
	Draining    bool    `json:"draining"`
	Sending     bool    `json:"sending"`
	Receiving   bool    `json:"receiving"`
	Progress    float64 `json:"progress"`
	KeysOut     uint64  `json:"keys_out"`
	KeysIn      uint64  `json:"keys_in"`
}

// ownershipIn returns nil for a server that is in no cluster, or that does not forward.
func ownershipIn(stats textconn.Stats) *ownership {
	if stats.Get("cluster_share") == "" {
		return nil
	}
	fraction := func(name string) float64 { return min(max(stats.Number(name), 0), 1) }
	return &ownership{
		Share: fraction("cluster_share"), TargetShare: fraction("cluster_target_share"), Progress: fraction("handover_progress"),
		Settled: stats.Get("cluster_settled") == "1", Draining: stats.Get("cluster_draining") == "1",
		Sending: stats.Get("handover_sending") == "1", Receiving: stats.Get("handover_receiving") == "1",
		KeysOut: uint64(max(stats.Number("handover_keys_out"), 0)), KeysIn: uint64(max(stats.Number("handover_keys_in"), 0)),
	}
}

func askOwnership(c *textconn.Conn) (*ownership, error) {
	stats, err := c.Stats()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Addr, err)
	}
	return ownershipIn(stats), nil
}

// isPart reports whether the server is in a cluster in which other members own keys.
func (o *ownership) isPart() bool { return o != nil && o.Share < 1 }

func (o *ownership) share() string {
	if o == nil {
		return "-"
	}
	return percent(o.Share)
}

// handOver says how the share is changing.
func (o *ownership) handOver() string {
	if o == nil {
		return "-"
	}
	var state string
	switch {
	case o.Sending:
		state = fmt.Sprintf("sending %.0f%%", 100*o.Progress)
	case o.Receiving:
		state = fmt.Sprintf("receiving %.0f%%", 100*o.Progress)
	case o.Share != o.TargetShare:
		state = "waiting"
	case o.Draining && o.Share == 0:
		return "drained"
	default:
		return "-"
	}
	return state + ", target " + percent(o.TargetShare)
}
