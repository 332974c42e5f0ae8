package text

import (
	"errors"

	"github.com/quiver-cache/quiver/internal/cache/jobs"
	"github.com/quiver-cache/quiver/internal/protocol"
)

func (c *Codec) zkEnsemble(args [][]byte) protocol.Step {
	cluster := c.Server.Cluster
	switch action := firstWord(args); {
	case cluster == nil:
		return c.reply("ERROR not using ZooKeeper\r\n")
	case action == "get" && len(args) == 1:
		c.longReply().String(cluster.Ensemble() + crlf)
		return protocol.Next
	case action == "set" && len(args) == 2:
		list := string(args[1])
		return c.awaitCluster(func() error { return cluster.SetEnsemble(list) },
			replyOK, "ERROR failed to set the new ensemble address (check logs)\r\n")
	case action == "rejoin" && len(args) == 1:
		return c.awaitCluster(cluster.Rejoin, "Successfully rejoined\r\n", "ERROR failed to rejoin ensemble\r\n")
	default:
		return c.reply(replyBadFormat)
	}
}

func (c *Codec) awaitCluster(task func() error, success, failure string) protocol.Step {
	return c.offWorker(func(server *protocol.Server) string {
		if err := task(); err != nil {
			server.Log.Warn().Err(err).Str("command", "zkensemble").Msg("command failed")
			return failure
		}
		return success
	})
}

func (c *Codec) scrubStale() protocol.Step {
	if c.Server.Cluster == nil {
		return c.reply(replyNotSupported)
	}
	switch err := c.Server.Cluster.ScrubStale(); {
	case err == nil:
		return c.reply(replyOK)
	case errors.Is(err, jobs.ErrBusy):
		return c.reply("BUSY\r\n")
	default:
		return c.reply("SERVER_ERROR " + err.Error() + crlf)
	}
}
