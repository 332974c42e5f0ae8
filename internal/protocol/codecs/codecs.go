// Package codecs joins the text and the binary codec into what the state machine
// asks for: a factory of sessions that can speak either.
package codecs

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/binary"
	"github.com/quiver-cache/quiver/internal/protocol/relay"
	"github.com/quiver-cache/quiver/internal/protocol/text"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/wire"
)

// NewFactory returns the factory for one worker. Users is nil if no login is needed,
// and peers outside a cluster.
func NewFactory(cfg *config.Config, users *auth.Users, peers protocol.Peers, hub *observe.Hub, verbs *text.Verbs, reports *report.Source) protocol.Factory {
	textScratch, binaryScratch, relayScratch := new(text.Scratch), new(binary.Scratch), new(relay.Scratch)
	return func(handle *cache.Handle, buffers *wire.Pool, waker cache.Waker) (*protocol.Session, protocol.Codecs) {
		s := protocol.NewSession(protocol.DialectOf(cfg.Dialect), users, hub, handle, buffers, waker)
		p := &pair{
			listeners: cfg.Listeners,
			inCluster: peers != nil,
			text:      text.New(s, textScratch, verbs),
			binary:    binary.New(s, binaryScratch, reports, cfg.SASL && users != nil),
		}
		p.relay = relay.New(s, relayScratch, peers, &p.text, &p.binary)
		return s, p
	}
}

type pair struct {
	listeners []config.Listener
	text      text.Codec
	binary    binary.Codec
	inCluster bool
	relay     relay.Codec
}

// speaksBinary tells the protocol from a client's first byte, unless its listener
// allows only one. That one's codec then deals with the other as with any nonsense.
func (p *pair) speaksBinary(listener int, first byte) bool {
	allowed := p.listeners[listener].Protocol
	return allowed == config.Binary || allowed == config.AnyProtocol && first == binary.Magic
}

func (p *pair) Choose(listener int, first byte) protocol.Codec {
	if p.inCluster && first == protocol.PeerMagic {
		return &p.relay
	}
	if p.speaksBinary(listener, first) {
		return &p.binary
	}
	return &p.text
}

func (p *pair) AppendRefusal(dst []byte, listener int, request []byte, status engine.Status) []byte {
	if p.speaksBinary(listener, request[0]) {
		return binary.AppendRefusal(dst, request, status)
	}
	return text.AppendRefusal(dst, status)
}

func (p *pair) AppendFailure(dst []byte, listener int, request []byte, reason string) []byte {
	if p.speaksBinary(listener, request[0]) {
		return binary.AppendFailure(dst, request, reason)
	}
	return append(append(append(dst, "SERVER_ERROR "...), reason...), "\r\n"...)
}
