package ctl

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/quiver-cache/quiver/internal/textconn"
)

// binaryHeader begins each request and response of memcached's binary protocol. Opcode 0 is a get.
type binaryHeader struct {
	Magic, Opcode     uint8
	KeyBytes          uint16
	ExtraBytes, _     uint8
	Status            uint16
	BodyBytes, Opaque uint32
	CAS               uint64
}

// binaryReader gets items in the binary protocol. It connects when first used, and gives up for good at a failure.
type binaryReader struct {
	dial   func() (*textconn.Conn, error)
	conn   *textconn.Conn
	failed error
}

// get returns nil for a miss. The item's lifetime is unknown.
func (b *binaryReader) get(key string) (item *metaItem, err error) {
	if b.conn == nil && b.failed == nil {
		b.conn, b.failed = b.dial()
	}
	if b.failed == nil {
		item, b.failed = binaryGet(b.conn, key)
	}
	return item, b.failed
}

func binaryGet(conn io.ReadWriter, key string) (*metaItem, error) {
	const requestMagic, responseMagic, notFound, flagBytes = 0x80, 0x81, 1, 4
	header := binaryHeader{Magic: requestMagic, KeyBytes: uint16(len(key)), BodyBytes: uint32(len(key))}
	request, err := binary.Append(nil, binary.BigEndian, header)
	if err == nil {
		_, err = conn.Write(append(request, key...))
	}
	if err == nil {
		err = binary.Read(conn, binary.BigEndian, &header)
	}
	if err != nil {
		return nil, err
	}
	if header.Magic != responseMagic || header.BodyBytes > maxValueBytes {
		return nil, errors.New("the reply is not in the binary protocol")
	}
	body, err := readBytes(conn, int(header.BodyBytes))
	switch {
	case err != nil || header.Status == notFound:
		return nil, err
	case header.Status != 0 || header.ExtraBytes != flagBytes || header.KeyBytes != 0 || len(body) < flagBytes:
		return nil, errors.New("the get was refused")
	}
	return &metaItem{value: body[flagBytes:], flags: uint64(binary.BigEndian.Uint32(body)), cas: header.CAS, ttl: noExpiry}, nil
}
