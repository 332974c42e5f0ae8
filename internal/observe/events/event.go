package events

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

// Event is one thing that happened. It never holds a value or a credential.
type Event struct {
	Kind Kinds
	Time time.Time
	// Text is the key or, for Commands, the command line.
	Text []byte

	// Verb is the command of a mutation or deletion, or a connection's transport.
	Verb string
	// Status is the outcome; for an eviction, whether the item had been fetched;
	// for a connection, why it closed, or empty if it has opened.
	Status string

	TTL, IdleSeconds int64
	Class            uint8
	Size             int

	Conn int
	// Peer is not valid for a unix socket.
	Peer netip.AddrPort
}

// clockLayout is the time of day in Arcus's logs.
const clockLayout = "15:04:05.000000"

func (e *Event) maxLineBytes() int {
	const fieldBytes = 320
	return fieldBytes + len("%00")*len(e.Text)
}

// appendLine writes a command as Arcus logs it, and the rest as memcached does.
func (e *Event) appendLine(line []byte, serial int64) []byte {
	if e.Kind == Commands {
		line = appendHost(append(e.Time.AppendFormat(line, clockLayout), ' '), e.Peer)
		return append(keytext.AppendLine(append(line, ' '), e.Text), '\n')
	}
	line = e.Time.AppendFormat(number(line, "ts=", e.Time.Unix()), ".000000")
	line = number(line, " gid=", serial)
	switch e.Kind {
	case Fetches:
		line = word(e.appendKey(line, "item_get"), " status=", e.Status)
		line = number(number(line, " clsid=", e.Class), " cfd=", e.Conn)
	case Mutations:
		line = word(word(e.appendKey(line, "item_store"), " status=", e.Status), " cmd=", e.Verb)
		line = number(number(number(line, " ttl=", e.TTL), " clsid=", e.Class), " cfd=", e.Conn)
	case Evictions:
		line = word(e.appendKey(line, "eviction"), " fetch=", e.Status)
		line = number(number(number(line, " ttl=", e.TTL), " la=", e.IdleSeconds), " clsid=", e.Class)
	case Deletions:
		line = number(word(e.appendKey(line, "deleted"), " cmd=", e.Verb), " clsid=", e.Class)
	default:
		return append(e.appendConnection(line), '\n')
	}
	return append(number(line, " size=", e.Size), '\n')
}

func (e *Event) appendKey(line []byte, kind string) []byte {
	return keytext.AppendEncoded(append(word(line, " type=", kind), " key="...), e.Text)
}

func (e *Event) appendConnection(line []byte) []byte {
	kind := "conn_new"
	if e.Status != "" {
		kind = "conn_close"
	}
	line = appendHost(append(word(line, " type=", kind), " rip="...), e.Peer)
	line = word(number(line, " rport=", e.Peer.Port()), " transport=", e.Verb)
	if e.Status != "" {
		line = word(line, " reason=", e.Status)
	}
	return number(line, " cfd=", e.Conn)
}

func appendHost(line []byte, peer netip.AddrPort) []byte {
	if !peer.IsValid() {
		return append(line, "unix"...)
	}
	return peer.Addr().AppendTo(line)
}

func word(line []byte, label, value string) []byte { return append(append(line, label...), value...) }

func number[N int | int64 | uint8 | uint16](line []byte, label string, n N) []byte {
	return strconv.AppendInt(append(line, label...), int64(n), 10)
}
