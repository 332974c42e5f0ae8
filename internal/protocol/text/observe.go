package text

import "github.com/quiver-cache/quiver/internal/protocol"

// observe shows a command to whoever is listening.
func (c *Codec) observe(v *verb, line []byte) {
	if c.commandsObserved() {
		c.showCommand(v, line)
	}
}

func (c *Codec) commandsObserved() bool {
	return c.Server.Verbosity.Load() >= 2 || c.Server.Feed.Wants(protocol.CommandKinds)
}

// showCommand leaves out lines that are no command: a misplaced data line may
// hold anything, a password included.
func (c *Codec) showCommand(v *verb, line []byte) {
	if v == nil {
		return
	}
	c.NoteCommand(v.name, line)
	if c.Server.Verbosity.Load() >= 2 {
		c.Server.Log.Debug().Int("conn", c.ID).Bytes("line", line[:min(len(line), 512)]).Msg("command")
	}
}
