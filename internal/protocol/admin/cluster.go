package admin

import (
	"errors"

	"github.com/quiver-cache/quiver/internal/cache/jobs"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
)

func (a *Admin) zkEnsemble(c *text.Codec, args [][]byte) protocol.Step {
	cluster := a.Cluster
	switch action := firstWord(args); {
	case cluster == nil:
		return c.Reply("ERROR not using ZooKeeper\r\n")
	case action == "get" && len(args) == 1:
		c.LongReply().String(cluster.Ensemble() + crlf)
		return protocol.Next
	case action == "set" && len(args) == 2:
		list := string(args[1])
		return a.awaitCluster(c, func() error { return cluster.SetEnsemble(list) },
			replyOK, "ERROR failed to set the new ensemble address (check logs)\r\n")
	case action == "rejoin" && len(args) == 1:
		return a.awaitCluster(c, cluster.Rejoin, "Successfully rejoined\r\n", "ERROR failed to rejoin ensemble\r\n")
	default:
		return c.Reply(replyBadFormat)
	}
}

func (a *Admin) awaitCluster(c *text.Codec, task func() error, success, failure string) protocol.Step {
	return a.offWorker(c, func() string {
		if err := task(); err != nil {
			a.Hub.Log.Warn().Err(err).Str("command", "zkensemble").Msg("command failed")
			return failure
		}
		return success
	})
}

func (a *Admin) drain(c *text.Codec, _ [][]byte) protocol.Step {
	if a.Cluster == nil {
		return c.Reply("ERROR not using ZooKeeper\r\n")
	}
	if err := a.Cluster.Drain(); err != nil {
		return c.Reply("SERVER_ERROR " + err.Error() + crlf)
	}
	return c.Reply(replyOK)
}

func (a *Admin) scrubStale(c *text.Codec) protocol.Step {
	if a.Cluster == nil {
		return c.Reply(replyNotSupported)
	}
	switch err := a.Cluster.ScrubStale(); {
	case err == nil:
		return c.Reply(replyOK)
	case errors.Is(err, jobs.ErrBusy):
		return c.Reply("BUSY\r\n")
	default:
		return c.Reply("SERVER_ERROR " + err.Error() + crlf)
	}
}
