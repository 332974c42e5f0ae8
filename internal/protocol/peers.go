package protocol

import "io"

const (
	// PeerMagic is the first byte from another node of the cluster, on any listener.
	PeerMagic = 0xF0
	// PeerVersion covers all that nodes say to each other after it.
	PeerVersion = 1
	// PeerStarting is the answer of a node that does not know the cluster's secret yet.
	PeerStarting = "SERVER_ERROR this node is not in a cluster yet"
	// Forwarding, a slash and the name of the dialect are the purpose of a connection that carries calls.
	Forwarding = "forward"
)

// Peers decides about connections that begin with [PeerMagic]. No method waits.
type Peers interface {
	// Starting reports whether the node has yet to learn the cluster's secret.
	Starting() bool
	// Admits reports whether a proof is that of a node of this cluster.
	Admits(proof []byte) bool
	// Acceptor returns what takes over the connections for a purpose, or nil.
	Acceptor(purpose string) func(io.ReadWriteCloser)
}
