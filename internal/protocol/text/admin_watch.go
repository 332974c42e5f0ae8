package text

import (
	"strconv"
	"time"

	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/protocol"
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
	*events.Subscription
	unsent  []byte
	skipped int64
}

func (c *Codec) watch(args [][]byte) protocol.Step {
	if c.Server.Config.ForbidWatch {
		return c.reply("CLIENT_ERROR watch commands not allowed\r\n")
	}
	var kinds events.Kinds
	for _, word := range args {
		kind, ok := watchKinds[string(word)]
		if kinds |= kind; !ok {
			return c.reply(replyError)
		}
	}
	if kinds == 0 {
		kinds = events.Fetches
	}
	if !c.canWait() {
		return c.reply(replyCannotWait)
	}
	subscription := c.Server.Feed.Subscribe(kinds, watchBufferBytes, c.Wake)
	if subscription == nil {
		return c.reply("WATCHER_TOO_MANY log watcher limit reached\r\n")
	}
	c.longReply().String(replyOK)
	c.stream = &watchStream{Subscription: subscription}
	return protocol.Next
}

func (w *watchStream) abandon(*Codec) { w.Close() }

func (w *watchStream) step(c *Codec) protocol.Step {
	c.In.Consume(c.In.Len())
	switch {
	case len(w.unsent) > 0:
		w.unsent = c.sendPiece(w.unsent)
	case w.skipped > 0:
		c.Out.String("skipped=" + strconv.FormatInt(w.skipped, 10) + "\n")
		w.skipped = 0
	case c.InputEnded:
		return c.Quit()
	default:
		if w.unsent, w.skipped = w.Take(); len(w.unsent) == 0 && w.skipped == 0 {
			return protocol.Park
		}
	}
	return protocol.Next
}

const lqdetectUsage = "start [<threshold>]|stop|show|stats"

func (c *Codec) lqdetect(args [][]byte) protocol.Step {
	const usualThreshold = 4000
	if c.Server.Config.ForbidWatch {
		return c.reply("CLIENT_ERROR lqdetect not allowed\r\n")
	}
	detector, feed, now := &c.Server.LongQueries, &c.Server.Feed, c.Server.Clock()
	switch firstWord(args) {
	case "start":
		threshold, ok := uint32(usualThreshold), true
		if len(args) > 1 {
			threshold, ok = wire.ParseUint32(args[1])
		}
		if !ok {
			return c.reply(replyBadFormat)
		}
		return c.replyProse(changed("long query detection", "started", detector.Start(feed, int64(threshold), now)))
	case "stop":
		return c.replyProse(changed("long query detection", "stopped", detector.Stop(feed, now)))
	case "show":
		return c.replyProse(detector.Show()...)
	case "stats":
		status := detector.Status()
		return c.replyProse(describeRun("long query detection", status.Began, status.Ended),
			"threshold : "+strconv.FormatInt(status.Threshold, 10), "long queries : "+strconv.FormatInt(status.Total, 10))
	default:
		return c.replyProse("usage: lqdetect " + lqdetectUsage)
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
