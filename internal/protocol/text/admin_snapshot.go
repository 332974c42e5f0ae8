package text

import (
	"fmt"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/snapshot"
)

// dumpStateBytes is about the most that a dump holds beside its frame: the records
// of one step, and the keys that it has yet to export.
const dumpStateBytes = 512 << 10

// snapshot sends the record stream of the whole cache after OK, or receives one.
func (c *Codec) snapshot(args [][]byte) protocol.Step {
	switch action := string(args[0]); {
	case action != "dump" && action != "restore":
		return c.reply(replyBadFormat)
	case !c.canWait():
		return c.reply(replyCannotWait)
	case action == "restore":
		return c.startRestore()
	case c.Role != auth.Full:
		return c.replyStatus(protocol.Denied)
	case c.Server.Config.ForbidDump:
		return c.reply("CLIENT_ERROR snapshot dump not allowed\r\n")
	}
	return c.startDump()
}

func (c *Codec) startDump() protocol.Step {
	var buffer []byte
	if c.Buffers.Reserve(dumpStateBytes) {
		buffer = c.Buffers.Get(record.MaxFrameBytes)
		if buffer == nil {
			c.Buffers.Unreserve(dumpStateBytes)
		}
	}
	if buffer == nil {
		if c.AwaitBuffers(dumpStateBytes + 2*record.MaxFrameBytes) {
			c.stream = retryStream((*Codec).startDump)
			return protocol.NeedBuffers
		}
		return c.replyStatus(engine.NoMemory)
	}
	c.Server.Log.Info().Stringer("peer", c.Peer).Msg("dumping the cache to a client")
	c.longReply().String(replyOK)
	c.stream = &dumpStream{Dump: snapshot.NewDump(c.Server.Cache(), c.Engine), buffer: buffer}
	return protocol.Next
}

// retryStream starts a command again, after it has waited for buffers.
type retryStream func(*Codec) protocol.Step

func (retryStream) abandon(*Codec) {}

func (retry retryStream) step(c *Codec) protocol.Step {
	c.stream = nil
	return retry(c)
}

// dumpStream pins one value or collection at most.
type dumpStream struct {
	*snapshot.Dump
	buffer, unsent []byte
}

func (d *dumpStream) abandon(c *Codec) {
	d.Close()
	c.Hold(0, 0)
	c.Buffers.Put(d.buffer)
	c.Buffers.Unreserve(dumpStateBytes)
	c.stream = nil
}

func (d *dumpStream) step(c *Codec) protocol.Step {
	if len(d.unsent) == 0 {
		// Its next step may select a whole collection.
		if c.PinnedBytes == 0 && c.Server.Buffers.Available() < 0 && c.AwaitBuffers(0) {
			return protocol.NeedBuffers
		}
		d.unsent = d.Step(d.buffer[:0])
		c.Hold(d.Held())
	}
	if d.unsent = c.sendPiece(d.unsent); len(d.unsent) == 0 && d.Done() {
		d.abandon(c)
	}
	return protocol.Next
}

type restoreStream struct {
	*snapshot.Restore
	decoder *record.Decoder
	buffer  []byte
}

func (c *Codec) startRestore() protocol.Step {
	c.longReply()
	if status := c.AdmitWrite(); status != engine.OK {
		return c.thenClose(c.replyStatus(status))
	}
	buffer := c.Buffers.Get(record.MaxFrameBytes)
	if buffer == nil {
		if c.AwaitBuffers(2 * record.MaxFrameBytes) {
			c.stream = retryStream((*Codec).startRestore)
			return protocol.NeedBuffers
		}
		return c.thenClose(c.replyStatus(engine.NoMemory))
	}
	c.Server.Log.Info().Stringer("peer", c.Peer).Msg("restoring a dump from a client")
	c.stream = &restoreStream{snapshot.NewRestore(c.Server.Engine, c.Engine, c.Now), record.NewDecoder(buffer), buffer}
	return c.reply(replyOK)
}

func (r *restoreStream) abandon(c *Codec) {
	r.Close()
	c.Hold(0, 0)
	c.Buffers.Put(r.buffer)
	c.stream = nil
}

// step applies one frame at most. Each is admitted, since the right to write may end at any time.
func (r *restoreStream) step(c *Codec) protocol.Step {
	if c.In.Len() == 0 {
		return protocol.NeedInput
	}
	n := copy(r.decoder.Space(), c.In.Bytes())
	c.In.Consume(n)
	records, err := r.decoder.Advance(n)
	if records != nil {
		if status := c.AdmitWrite(); status != engine.OK {
			r.abandon(c)
			return c.thenClose(c.replyStatus(status))
		}
		err = r.Apply(records)
		c.Hold(r.DraftBytes(), 0)
	}
	switch {
	case err != nil:
		r.abandon(c)
		return c.thenClose(c.replyClientError(err))
	case r.Done():
		r.abandon(c)
		n := r.Counts()
		return c.reply(fmt.Sprintf("RESTORED %d %d %d\r\n", n.Items-n.Expired-n.Dropped, n.Expired, n.Dropped))
	}
	return protocol.Next
}

// thenClose ends the connection after a reply, because what is left of a stream
// must never be taken for commands.
func (c *Codec) thenClose(reply protocol.Step) protocol.Step {
	c.stream = closingStream{}
	return reply
}

type closingStream struct{}

func (closingStream) abandon(*Codec)            {}
func (closingStream) step(*Codec) protocol.Step { return protocol.Close }
