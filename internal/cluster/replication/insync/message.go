package insync

import "time"

// Kind says what a message is.
type Kind uint8

// A Probe and its answer may be lost or overtaken. All other messages travel on a
// link: a connection that a replica opens to its master, which keeps their order.
const (
	// Probe asks whether the copy of the member Holds is still there. It sets Stamp and State.
	Probe Kind = 1 + iota
	// Report answers a Probe with Echo, Holds, Position and State.
	Report
	// Refused is made by the caller. It says that nothing listens where the Probe with the stamp Echo went.
	Refused

	// Follow opens a link. It sets State, Holds, Position, Stamp and Resign.
	Follow
	// Resume accepts a link. The log follows from the replica's offset. Position is where the term began.
	Resume
	// Copy accepts a link. The replica discards its cache, and a full copy follows.
	Copy
	// Reject ends a link. It sets State. With Resign, the replica must leave the in-sync set to get a full copy.
	Reject

	// Append is made by the caller, when it has applied more of the log or of a full copy.
	Append
	// Copied is made by the caller, when it has applied the end of a full copy.
	Copied
	// Damaged is made by the caller, when what came on the link could not be applied and has spoilt the copy.
	Damaged
	// Heartbeat sets Stamp, Echo, Lease, Position, CAS, Stalled and Transfer, and State if that has changed.
	Heartbeat
	// Ack answers Append, Copied and Heartbeat with Stamp, Echo, Position, Applied and Resign.
	Ack
	// Closed is made by the caller when a link breaks. From a machine, it asks to close one.
	Closed
)

// Message is what members tell each other.
type Message struct {
	Kind Kind   `json:"kind"`
	From Member `json:"from,omitzero"`
	To   Member `json:"-"`
	// Link numbers the links that one replica has opened.
	Link  uint64 `json:"link,omitempty"`
	State *State `json:"state,omitempty"`

	// Stamp is the sender's time, and Echo a Stamp that the receiver has sent. An
	// Ack's Echo is a promise not to claim a term for [promiseTime].
	Stamp time.Duration `json:"stamp,omitempty"`
	Echo  time.Duration `json:"echo,omitempty"`
	// Lease lets a replica answer reads for so long after Echo.
	Lease time.Duration `json:"lease,omitempty"`

	// Position is the end of the sender's log.
	Position Position `json:"position,omitzero"`
	// Holds is the member whose copy the sender has: itself, the run that saved its snapshot, or 0.
	Holds ID `json:"holds,omitempty,string"`
	// Applied counts the replica's Appends, which shows progress during a full copy too.
	Applied uint64 `json:"applied,omitempty"`
	// CAS is the highest CAS value that the master has picked.
	CAS uint64 `json:"cas,omitempty"`

	// Resign says that the replica holds no lease and takes none, so it may be removed at once.
	Resign bool `json:"resign,omitempty"`
	// Stalled says that the master can neither hear a replica nor remove it, and should be replaced.
	Stalled bool `json:"stalled,omitempty"`
	// Transfer releases the replica from its promise, and asks it to claim the next term in place of State.
	Transfer bool `json:"transfer,omitempty"`
}
