package protocol

import "encoding/binary"

// A call is a command that one node has another run. It travels as a frame, and its reply
// as chunks, so that neither node parses what the other has. Numbers are little-endian.
//
//	0       2       4        8               0      1        5
//	│ magic │ flags │ length │ request       │ kind │ length │ reply
//
// The calls that one client sends to one node together are a run. Once a call of a run has
// not been executed, none behind it is, so trying them again keeps the client's order.
const (
	CallHeadBytes  = 8
	ChunkHeadBytes = 5

	callMagic = 0xCAF1
)

// CallFlags say how a call is to be run.
type CallFlags uint16

// The flags.
const (
	// Binary says that the request is in that protocol.
	Binary CallFlags = 1 << iota
	// ReadOnly is the role of the client.
	ReadOnly
	// Part is for one key of a multi-get, whose reply goes without its END.
	Part
	// Answered has the command answered by itself, even if it says noreply or pipe.
	Answered
	// Withheld says that the data of the request has not come along, so the command must be refused.
	Withheld
	// Partial asks a bop smget for what the node has merged, in place of a reply.
	Partial
	// Versioned has the request begin with the 8 bytes of a placement's version, which the node must have too.
	Versioned
	// First begins a run.
	First
	// Alone says that no other client waits behind the reply, which may be of any length.
	Alone
	// Frugal says of a run that the node which sends it is short of buffers.
	Frugal
)

// Chunk is the kind of a chunk. All but More end a call.
type Chunk byte

// The kinds. No line of text begins with one.
const (
	More Chunk = 0xF1 + iota
	Done
	// With the rest the command has not been executed. Misplaced says that its key is
	// elsewhere or on its way, and Refused that the node cannot serve it for now.
	Misplaced
	Refused
	// Later is for a call behind one that was not executed, or behind RunReplyBytes.
	Later
	// TooLong says that the call must come Alone, or not Frugal.
	TooLong
)

const (
	// RunReplyBytes is the length of replies after which the rest of a run is put off. It
	// bounds what a node holds for a client that reads slowly.
	RunReplyBytes = 256 << 10
	// SharedReplyBytes is about the longest reply that other clients of a node may have to wait behind.
	SharedReplyBytes = 1 << 20
	// FrugalReplyBytes takes the place of both in a Frugal run.
	FrugalReplyBytes = 8 << 10
)

var le = binary.LittleEndian

// ParseCallHead reads the head of a frame, and reports whether it is one.
func ParseCallHead(head []byte) (flags CallFlags, length int64, ok bool) {
	return CallFlags(le.Uint16(head[2:])), int64(le.Uint32(head[4:])), le.Uint16(head) == callMagic
}

// AddCallFlags changes the head of a frame.
func AddCallFlags(head []byte, flags CallFlags) {
	le.PutUint16(head[2:], le.Uint16(head[2:])|uint16(flags))
}

// ChunkHead returns the head of a chunk.
func ChunkHead(kind Chunk, length int) (head [ChunkHeadBytes]byte) {
	head[0] = byte(kind)
	le.PutUint32(head[1:], uint32(length))
	return head
}

// ParseChunkHead reads the head of a chunk, and reports whether it is one.
func ParseChunkHead(head []byte) (kind Chunk, length int, ok bool) {
	kind, length = Chunk(head[0]), int(le.Uint32(head[1:]))
	return kind, length, kind == More || kind == Done || kind > Done && kind <= TooLong && length == 0
}
