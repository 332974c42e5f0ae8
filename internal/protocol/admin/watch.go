package admin

import (
	"strconv"
	"time"

	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
	"github.com/quiver-cache/quiver/internal/wire"
)

// watchBufferBytes is how far a watcher may fall behind before it loses lines.
const watchBufferBytes = 256 << 10

var watchKinds = map[string]events.Kinds{
	"fetchers": events.Fetches, "mutations": events.Mutations, "evictions": events.Evictions,
	"deletions": events.Deletions, "connevents": events.Connections,
}

// watchStream has the connection until it closes.
type watchStream struct {
	session *protocol.Session
	lines   *events.Subscription
	unsent  []byte
	skipped int64
}

func (a *Admin) watch(c *text.Codec, args [][]byte) protocol.Step {
	if a.Config.ForbidWatch {
		return c.Reply("CLIENT_ERROR watch commands not allowed\r\n")
	}
	var kinds events.Kinds
	for _, word := range args {
		kind, ok := watchKinds[string(word)]
		kinds |= kind
		if !ok {
			return c.Reply(replyError)
		}
	}
	if kinds == 0 {
		kinds = events.Fetches
	}
	if !c.Session().CanWait() {
		return c.Reply(replyCannotWait)
	}
	subscription := a.Hub.Events.Subscribe(kinds, watchBufferBytes, c.Session().Waker.Wake)
	if subscription == nil {
		return c.Reply("WATCHER_TOO_MANY log watcher limit reached\r\n")
	}
	c.LongReply().String(replyOK)
	c.Session().Stream = &watchStream{session: c.Session(), lines: subscription}
	return protocol.Next
}

func (w *watchStream) Close() { w.lines.Close() }

// Endless implements [protocol.EndlessStream].
func (w *watchStream) Endless() {}

func (w *watchStream) Step() protocol.Step {
	w.session.In.Consume(w.session.In.Len())
	switch {
	case len(w.unsent) > 0:
		w.unsent = w.session.Out.Piece(w.unsent)
	case w.skipped > 0:
		w.session.Out.String("skipped=" + strconv.FormatInt(w.skipped, 10) + "\n")
		w.skipped = 0
	case w.session.InputEnded:
		return w.session.Quit()
	default:
		w.unsent, w.skipped = w.lines.Take()
		if len(w.unsent) == 0 && w.skipped == 0 {
			return protocol.Park
		}
	}
	return protocol.Next
}

const lqdetectUsage = "start [<threshold>]|stop|show|stats"

func (a *Admin) lqdetect(c *text.Codec, args [][]byte) protocol.Step {
	const usualThreshold = 4000
	if a.Config.ForbidWatch {
		return c.Reply("CLIENT_ERROR lqdetect not allowed\r\n")
	}
	detector, bus, now := &a.Hub.LongQueries, &a.Hub.Events, a.Hub.Clock()
	switch firstWord(args) {
	case "start":
		threshold, ok := uint32(usualThreshold), true
		if len(args) > 1 {
			threshold, ok = wire.ParseUint32(args[1])
		}
		if !ok {
			return c.Reply(replyBadFormat)
		}
		return replyProse(c, changed("long query detection", "started", detector.Start(bus, int64(threshold), now)))
	case "stop":
		return replyProse(c, changed("long query detection", "stopped", detector.Stop(bus, now)))
	case "show":
		return replyProse(c, detector.Show()...)
	case "stats":
		status := detector.Status()
		return replyProse(c, describeRun("long query detection", status.Began, status.Ended),
			"threshold : "+strconv.FormatInt(status.Threshold, 10), "long queries : "+strconv.FormatInt(status.Total, 10))
	default:
		return replyProse(c, "usage: lqdetect "+lqdetectUsage)
	}
}

func firstWord(args [][]byte) string {
	if len(args) == 0 {
		return ""
	}
	return string(args[0])
}

func changed(subject, state string, justNow bool) string {
	if justNow {
		return subject + " " + state + "."
	}
	return subject + " already " + state + "."
}

func describeRun(subject string, began, ended time.Time) string {
	switch {
	case began.IsZero():
		return subject + " : never started"
	case ended.IsZero():
		return subject + " : running since " + began.Format(time.DateTime)
	default:
		return subject + " : ran from " + began.Format(time.DateTime) + " to " + ended.Format(time.DateTime)
	}
}
