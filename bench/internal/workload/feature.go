package workload

// A Feature is a family of commands that only some servers have. Its text names it in messages.
type Feature string

// The features that workloads need.
const (
	Btrees Feature = "collections"
	Meta   Feature = "meta commands"
	Binary Feature = "binary protocol"
)

// Probe returns a request that changes nothing, and how a server with the feature begins its reply.
func (f Feature) Probe() (request, reply string) {
	switch f {
	case Meta:
		return "mg " + absentKey + " v\r\n", "EN"
	case Binary:
		// The key ends in a line break, so a server that reads only text answers too.
		const key = absentKey + "\r\n"
		return string(appendHeader(nil, header{magic: requestMagic, opcode: opGetK, key: len(key)})) + key, string([]byte{replyMagic})
	default:
		return "bop count " + absentKey + " 0..1\r\n", "NOT_FOUND"
	}
}
