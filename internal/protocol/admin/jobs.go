package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/quiver-cache/quiver/internal/cache/jobs"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

const (
	replyNotSupported = "NOT_SUPPORTED\r\n"
	replyCannotWait   = "SERVER_ERROR command not available over UDP\r\n"
)

// offWorker parks the connection until task, which may wait, has returned the
// reply. The task may outlive the connection, so it must not use the codec.
func (a *Admin) offWorker(c *text.Codec, task func() string) protocol.Step {
	var reply atomic.Pointer[string]
	s := c.Session()
	switch {
	case !s.CanWait():
		return c.Reply(replyCannotWait)
	case !a.Cache.Jobs.Go(func() { reply.Store(new(task())); s.Waker.Wake() }):
		return c.Reply("SERVER_ERROR too many commands are waiting for the disk\r\n")
	}
	c.LongReply()
	s.Stream = protocol.StreamFunc(func() protocol.Step {
		line := reply.Load()
		if line == nil {
			return protocol.Park
		}
		s.EndStream()
		return c.Reply(*line)
	})
	return protocol.Next
}

// refusal answers a job that did not start. Only the log hears of the server's files.
func (a *Admin) refusal(command string, err error) string {
	if errors.Is(err, jobs.ErrNoDirectory) {
		return "SERVER_ERROR " + err.Error() + crlf
	}
	a.Hub.Log.Warn().Err(err).Str("command", command).Msg("command failed")
	return "SERVER_ERROR failed. refer to the reason in server log.\r\n"
}

func (a *Admin) refreshCerts(c *text.Codec, _ [][]byte) protocol.Step {
	if a.Certs == nil {
		return c.Reply("ERROR TLS is not enabled\r\n")
	}
	return a.offWorker(c, func() string {
		if err := a.Certs.Reload(); err != nil {
			return a.refusal("refresh_certs", err)
		}
		return replyOK
	})
}

func (a *Admin) scrub(c *text.Codec, args [][]byte) protocol.Step {
	switch {
	case firstWord(args) == "stale":
		return a.scrubStale(c)
	case len(args) > 0:
		return c.Reply(c.Session().Dialect.UnknownCommand)
	case a.Cache.Jobs.StartScrub() != nil:
		return c.Reply("BUSY\r\n")
	default:
		return c.Reply(replyOK)
	}
}

func (a *Admin) dump(c *text.Codec, args [][]byte) protocol.Step {
	switch action := firstWord(args); {
	case a.Config.ForbidDump:
		return c.Reply("CLIENT_ERROR dump not allowed\r\n")
	case action == "stop" && len(args) == 1:
		return a.offWorker(c, func() string { a.Cache.Jobs.StopDump(); return replyOK })
	case action != "start" || len(args) < 3:
		return c.Reply(replyBadFormat)
	case string(args[1]) != "key":
		return c.Reply(replyNotSupported)
	}
	prefix, path := jobs.AllPrefixes, string(args[len(args)-1])
	if len(args) == 4 {
		prefix = string(args[2])
	}
	return a.offWorker(c, func() string {
		if err := a.Cache.Jobs.StartDump(prefix, path); err != nil {
			return a.refusal("dump", err)
		}
		return replyOK
	})
}

const cmdlogUsage = "start [<directory>]|stop|stats"

func (a *Admin) cmdlog(c *text.Codec, args [][]byte) protocol.Step {
	switch action := firstWord(args); {
	case a.Config.ForbidWatch:
		return c.Reply("CLIENT_ERROR cmdlog not allowed\r\n")
	case action == "start":
		return a.startCommandLog(c, firstWord(args[1:]))
	case action == "stop":
		return a.offWorker(c, func() string {
			return prose(changed("command logging", "stopped", a.Cache.Jobs.StopCommandLog()))
		})
	case action == "stats":
		return replyProse(c, describeCommandLog(a.Cache.Jobs.CommandLog())...)
	default:
		return replyProse(c, "usage: cmdlog "+cmdlogUsage)
	}
}

func (a *Admin) startCommandLog(c *text.Codec, dir string) protocol.Step {
	port := 0
	if addr, ok := c.Session().Listener.(*net.TCPAddr); ok {
		port = addr.Port
	}
	return a.offWorker(c, func() string {
		err := a.Cache.Jobs.StartCommandLog(&a.Hub.Events, dir, port)
		if err != nil && !errors.Is(err, jobs.ErrBusy) {
			return a.refusal("cmdlog", err)
		}
		return prose(changed("command logging", "started", err == nil))
	})
}

func describeCommandLog(run jobs.Run, status jobs.CommandLogStatus) []string {
	lines := []string{describeRun("command logging", run.Began, run.Ended)}
	switch {
	case run.Began.IsZero():
		return lines
	case run.Running:
	case run.Err == nil:
		lines = append(lines, "stopped : its files are full")
	case errors.Is(run.Err, context.Canceled):
		lines = append(lines, "stopped : on request")
	default:
		lines = append(lines, "stopped : by an error, which is in the server's log")
	}
	return append(lines, fmt.Sprint("logged commands : ", status.Logged), fmt.Sprint("skipped commands : ", status.Skipped),
		fmt.Sprint("files : ", status.Files), "file names : "+keytext.Word([]byte(status.Stem))+"<n>.log")
}
