// Package binarytest writes and reads packets of the binary protocol, for tests.
// It shares no code with the codec that they check.
package binarytest

import (
	"encoding/binary"
	"fmt"
	"io"
)

// The opcodes that tests name.
const (
	Get, Set, Add, Replace, Delete, Incr, Decr, Quit = 0x00, 0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x07
	Flush, GetQ, Noop, Version, GetK, GetKQ          = 0x08, 0x09, 0x0a, 0x0b, 0x0c, 0x0d
	Append, Prepend, Stat, SetQ, Touch, GAT, GATKQ   = 0x0e, 0x0f, 0x10, 0x11, 0x1c, 0x1d, 0x24
	ListMechanisms, Auth, AuthStep                   = 0x20, 0x21, 0x22
)

// Packet is a request or a reply.
type Packet struct {
	Opcode             byte
	Status             uint16
	Opaque             uint32
	CAS                uint64
	Extras, Key, Value string
}

type header struct {
	Magic, Opcode     byte
	KeyBytes          uint16
	ExtrasBytes, Type byte
	Status            uint16
	BodyBytes, Opaque uint32
	CAS               uint64
}

// Store returns a request whose flags and exptime are zero.
func Store(opcode byte, key, value string) Packet {
	return Packet{Opcode: opcode, Extras: string(make([]byte, 8)), Key: key, Value: value}
}

// Login returns the request of SASL PLAIN.
func Login(user, password string) Packet {
	return Packet{Opcode: Auth, Key: "PLAIN", Value: "\x00" + user + "\x00" + password}
}

// Request encodes the packet as a request.
func (p Packet) Request() string {
	body := p.Extras + p.Key + p.Value
	encoded, _ := binary.Append(nil, binary.BigEndian, header{
		Magic: 0x80, Opcode: p.Opcode, KeyBytes: uint16(len(p.Key)), ExtrasBytes: byte(len(p.Extras)),
		BodyBytes: uint32(len(body)), Opaque: p.Opaque, CAS: p.CAS,
	})
	return string(encoded) + body
}

// ReadReply reads one reply. It returns io.EOF only if nothing came.
func ReadReply(r io.Reader) (Packet, error) {
	var h header
	if err := binary.Read(r, binary.BigEndian, &h); err != nil {
		return Packet{}, err
	}
	keyStart := uint32(h.ExtrasBytes)
	keyEnd := keyStart + uint32(h.KeyBytes)
	if h.Magic != 0x81 || keyEnd > h.BodyBytes {
		return Packet{}, fmt.Errorf("not a reply: %+v", h)
	}
	body := make([]byte, h.BodyBytes)
	if _, err := io.ReadFull(r, body); err != nil {
		return Packet{}, fmt.Errorf("the body of %+v: %w", h, io.ErrUnexpectedEOF)
	}
	return Packet{h.Opcode, h.Status, h.Opaque, h.CAS, string(body[:keyStart]), string(body[keyStart:keyEnd]), string(body[keyEnd:])}, nil
}
