package admin

import (
	"fmt"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/snapshot"
)

// dumpStateBytes is about the most that a dump holds beside its frame: the records
// of one step, and the keys that it has yet to export.
const dumpStateBytes = 512 << 10

// snapshot sends the record stream of the whole cache after OK, or receives one.
// The action "add" is a restore that replaces nothing.
func (a *Admin) snapshot(c *text.Codec, args [][]byte) protocol.Step {
	switch action := string(args[0]); {
	case action != "dump" && action != "restore" && action != "add":
		return c.Reply(replyBadFormat)
	case !c.Session().CanWait():
		return c.Reply(replyCannotWait)
	case action != "dump":
		return a.startRestore(c, action == "add")
	case c.Session().Cache.Role != auth.Full:
		return c.ReplyStatus(cache.Denied)
	case a.Config.ForbidDump:
		return c.Reply("CLIENT_ERROR snapshot dump not allowed\r\n")
	case !c.Session().Cache.MayRead():
		return c.ReplyStatus(cache.NoLease)
	}
	return a.startDump(c)
}

func (a *Admin) startDump(c *text.Codec) protocol.Step {
	var buffer []byte
	if c.Session().Buffers.Reserve(dumpStateBytes) {
		buffer = c.Session().Buffers.Get(record.MaxFrameBytes)
		if buffer == nil {
			c.Session().Buffers.Unreserve(dumpStateBytes)
		}
	}
	if buffer == nil {
		if c.Session().AwaitBuffers(dumpStateBytes + 2*record.MaxFrameBytes) {
			return retry(c, a.startDump)
		}
		return c.ReplyStatus(engine.NoMemory)
	}
	a.Hub.Log.Info().Stringer("peer", c.Session().Cache.Peer).Msg("dumping the cache to a client")
	c.LongReply().String(replyOK)
	c.Session().Stream = &dumpStream{session: c.Session(), dump: c.Session().Cache.NewDump(), buffer: buffer}
	return protocol.Next
}

// dumpStream pins one value or collection at most.
type dumpStream struct {
	session        *protocol.Session
	dump           *cache.Dump
	buffer, unsent []byte
}

func (d *dumpStream) Close() {
	d.dump.Close()
	d.session.Hold(0, 0)
	d.session.Buffers.Put(d.buffer)
	d.session.Buffers.Unreserve(dumpStateBytes)
}

func (d *dumpStream) Step() protocol.Step {
	if len(d.unsent) == 0 {
		// Its next step may select a whole collection.
		if d.session.PinnedBytes == 0 && d.session.Buffers.Budget().Available() < 0 && d.session.AwaitBuffers(0) {
			return protocol.NeedBuffers
		}
		frame, ok := d.dump.Step(d.buffer[:0])
		if !ok {
			return d.session.HangUp("the member has discarded the copy that it was dumping")
		}
		d.unsent = frame
		d.session.Hold(d.dump.Held())
		if d.dump.Fetching() && len(frame) == 0 {
			return protocol.NeedFlash
		}
		d.session.Cache.StartFetch(true) // The disk works while the frame is sent.
	}
	d.unsent = d.session.Out.Piece(d.unsent)
	if len(d.unsent) == 0 && d.dump.Done() {
		d.session.EndStream()
	}
	return protocol.Next
}

type restoreStream struct {
	session *protocol.Session
	codec   *text.Codec
	restore *snapshot.Restore
	decoder *record.Decoder
	buffer  []byte
	addOnly bool
}

func (a *Admin) startRestore(c *text.Codec, addOnly bool) protocol.Step {
	again := func(c *text.Codec) protocol.Step { return a.startRestore(c, addOnly) }
	c.LongReply()
	if c.Session().AwaitCalls() { // The dump must follow the client's earlier commands.
		retry(c, again)
		return protocol.Next
	}
	if status := c.Session().Cache.AdmitWrite(); status != engine.OK {
		return thenClose(c, c.ReplyStatus(status))
	}
	buffer := c.Session().Buffers.Get(record.MaxFrameBytes)
	if buffer == nil {
		if c.Session().AwaitBuffers(2 * record.MaxFrameBytes) {
			return retry(c, again)
		}
		return thenClose(c, c.ReplyStatus(engine.NoMemory))
	}
	a.Hub.Log.Info().Stringer("peer", c.Session().Cache.Peer).Bool("add_only", addOnly).Msg("restoring a dump from a client")
	restore := c.Session().Cache.NewRestore()
	if addOnly {
		restore.AddOnly()
	}
	c.Session().Stream = &restoreStream{c.Session(), c, restore, record.NewDecoder(buffer), buffer, addOnly}
	return c.Reply(replyOK)
}

func (r *restoreStream) Close() {
	r.restore.Close()
	r.session.Hold(0, 0)
	r.session.Buffers.Put(r.buffer)
}

// Step applies one frame at most. Each is admitted, since the right to write may end at any time.
func (r *restoreStream) Step() protocol.Step {
	c := r.codec
	if r.session.In.Len() == 0 {
		return protocol.NeedInput
	}
	if r.session.Cache.FlashBehind() {
		return protocol.NeedFlash
	}
	n := copy(r.decoder.Space(), r.session.In.Bytes())
	r.session.In.Consume(n)
	records, err := r.decoder.Advance(n)
	if records != nil {
		if status := r.session.Cache.AdmitWrite(); status != engine.OK {
			r.session.EndStream()
			return thenClose(c, c.ReplyStatus(status))
		}
		err = r.restore.Apply(records)
		r.session.Hold(r.restore.DraftBytes(), 0)
	}
	switch {
	case err != nil:
		r.session.EndStream()
		return thenClose(c, replyClientError(c, err))
	case r.restore.Done():
		r.session.EndStream()
		n := r.restore.Counts()
		reply := fmt.Sprintf("RESTORED %d %d %d", n.Items-n.Expired-n.Dropped-n.Kept, n.Expired, n.Dropped)
		if r.addOnly {
			reply += fmt.Sprintf(" %d", n.Kept)
		}
		return c.Reply(reply + crlf)
	}
	return protocol.Next
}

// thenClose ends the connection after a reply, because what is left of a dump
// must never be taken for commands.
func thenClose(c *text.Codec, reply protocol.Step) protocol.Step {
	c.Session().Stream = protocol.StreamFunc(func() protocol.Step { return protocol.Close })
	return reply
}

// retry starts a command again, once it has waited for buffers.
func retry(c *text.Codec, start func(*text.Codec) protocol.Step) protocol.Step {
	c.Session().Stream = protocol.StreamFunc(func() protocol.Step {
		c.Session().EndStream()
		return start(c)
	})
	return protocol.NeedBuffers
}
