package workload

import "encoding/binary"

const (
	requestMagic = 0x80
	replyMagic   = 0x81

	opSet  = 0x01
	opGetK = 0x0c

	statusNotFound = 1

	// A header ends in a CAS value.
	casStart    = 16
	headerBytes = 24

	// A set's extras are its flags and lifetime, and a hit's are its flags. All are zero here.
	setExtras = "\x00\x00\x00\x00\x00\x00\x00\x00"
	hitExtras = "\x00\x00\x00\x00"
)

// A header begins a packet of the binary protocol.
type header struct {
	magic, opcode      byte
	status             uint16
	extras, key, value int // The lengths of what follows, in this order.
}

func appendHeader(b []byte, h header) []byte {
	b = binary.BigEndian.AppendUint16(append(b, h.magic, h.opcode), uint16(h.key))
	b = binary.BigEndian.AppendUint16(append(b, byte(h.extras), 0), h.status)
	b = binary.BigEndian.AppendUint32(b, uint32(h.extras+h.key+h.value))
	return append(b, make([]byte, 12)...) // The opaque and CAS values.
}

// setHeader makes the part a reply packet.
func (p *part) setHeader(h header) {
	h.magic = replyMagic
	p.packet, p.headLen = true, uint8(len(appendHeader(p.head[:0], h)))
}

func (e *Exchange) binarySet(id, size int) {
	e.Out = appendHeader(e.Out, header{magic: requestMagic, opcode: opSet, extras: len(setExtras), key: KeyBytes, value: size})
	e.write(setExtras)
	e.Out = append(appendKey(e.Out, id), value(id, size)...)
	e.expect(closing, "").setHeader(header{opcode: opSet})
}

func (e *Exchange) binaryGet(id, size int, mayMiss bool) {
	e.Out = appendKey(appendHeader(e.Out, header{magic: requestMagic, opcode: opGetK, key: KeyBytes}), id)
	key := e.Out[len(e.Out)-KeyBytes:]

	hit := e.expect(closingItem, "")
	hit.setHeader(header{opcode: opGetK, extras: len(hitExtras), key: KeyBytes, value: size})
	hit.extend([]byte(hitExtras))
	hit.extend(key)
	hit.body = value(id, size)
	if mayMiss {
		miss := e.orElse("")
		miss.setHeader(header{opcode: opGetK, status: statusNotFound, key: KeyBytes})
		miss.extend(key)
		miss.misses = 1
	}
}
