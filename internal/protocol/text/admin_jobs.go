package text

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/quiver-cache/quiver/internal/cache/jobs"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

const (
	replyNotSupported = "NOT_SUPPORTED\r\n"
	replyCannotWait   = "SERVER_ERROR command not available over UDP\r\n"
)

// canWait reports whether the connection can be parked, which a datagram cannot.
func (c *Codec) canWait() bool { return c.Listener == nil || c.Listener.Network() != "udp" }

// awaited is a command whose work goes on off the worker.
type awaited struct{ reply atomic.Pointer[string] }

// offWorker parks the connection until task, which may wait, has
// returned the reply. The task may outlive the connection, so it must not use the codec.
func (c *Codec) offWorker(task func(*protocol.Server) string) protocol.Step {
	a, server, waker := new(awaited), c.Server, c.Waker
	switch {
	case !c.canWait():
		return c.reply(replyCannotWait)
	case !server.Jobs.Go(func() { a.reply.Store(new(task(server))); waker.Wake() }):
		return c.reply("SERVER_ERROR too many commands are waiting for the disk\r\n")
	}
	c.longReply()
	c.stream = a
	return protocol.Next
}

func (*awaited) abandon(*Codec) {}

func (a *awaited) step(c *Codec) protocol.Step {
	reply := a.reply.Load()
	if reply == nil {
		return protocol.Park
	}
	c.stream = nil
	return c.reply(*reply)
}

// refusal answers a job that did not start. Only the log hears of the server's files.
func refusal(server *protocol.Server, command string, err error) string {
	if errors.Is(err, jobs.ErrNoDirectory) {
		return "SERVER_ERROR " + err.Error() + crlf
	}
	server.Log.Warn().Err(err).Str("command", command).Msg("command failed")
	return "SERVER_ERROR failed. refer to the reason in server log.\r\n"
}

func (c *Codec) refreshCerts([][]byte) protocol.Step {
	if c.Server.Certs == nil {
		return c.reply("ERROR TLS is not enabled\r\n")
	}
	return c.offWorker(func(server *protocol.Server) string {
		if err := server.Certs.Reload(); err != nil {
			return refusal(server, "refresh_certs", err)
		}
		return replyOK
	})
}

func (c *Codec) scrub(args [][]byte) protocol.Step {
	switch {
	case firstWord(args) == "stale":
		return c.scrubStale()
	case len(args) > 0:
		return c.reply(c.Dialect.UnknownCommand)
	case c.Server.Jobs.StartScrub(c.Server.Engine, int(c.Server.ScrubCount.Load())) != nil:
		return c.reply("BUSY\r\n")
	default:
		return c.reply(replyOK)
	}
}

func (c *Codec) dump(args [][]byte) protocol.Step {
	switch action := firstWord(args); {
	case c.Server.Config.ForbidDump:
		return c.reply("CLIENT_ERROR dump not allowed\r\n")
	case action == "stop" && len(args) == 1:
		return c.offWorker(func(server *protocol.Server) string { server.Jobs.StopDump(); return replyOK })
	case action != "start" || len(args) < 3:
		return c.reply(replyBadFormat)
	case string(args[1]) != "key":
		return c.reply(replyNotSupported)
	}
	prefix, path := jobs.AllPrefixes, string(args[len(args)-1])
	if len(args) == 4 {
		prefix = string(args[2])
	}
	return c.offWorker(func(server *protocol.Server) string {
		if err := server.Jobs.StartDump(server.Engine, prefix, path); err != nil {
			return refusal(server, "dump", err)
		}
		return replyOK
	})
}

const cmdlogUsage = "start [<directory>]|stop|stats"

func (c *Codec) cmdlog(args [][]byte) protocol.Step {
	switch action := firstWord(args); {
	case c.Server.Config.ForbidWatch:
		return c.reply("CLIENT_ERROR cmdlog not allowed\r\n")
	case action == "start":
		return c.startCommandLog(firstWord(args[1:]))
	case action == "stop":
		return c.offWorker(func(server *protocol.Server) string {
			return prose(changed("command logging", "stopped", server.Jobs.StopCommandLog()))
		})
	case action == "stats":
		return c.replyProse(describeCommandLog(c.Server.Jobs.CommandLog())...)
	default:
		return c.replyProse("usage: cmdlog " + cmdlogUsage)
	}
}

func (c *Codec) startCommandLog(dir string) protocol.Step {
	port := 0
	if addr, ok := c.Listener.(*net.TCPAddr); ok {
		port = addr.Port
	}
	return c.offWorker(func(server *protocol.Server) string {
		err := server.Jobs.StartCommandLog(&server.Feed, dir, port)
		if err != nil && !errors.Is(err, jobs.ErrBusy) {
			return refusal(server, "cmdlog", err)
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
