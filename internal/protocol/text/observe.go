package text

import "github.com/quiver-cache/quiver/internal/cache"

// observe shows a command to whoever is listening.
func (c *Codec) observe(v *Verb, line []byte) {
	if c.commandsObserved() {
		c.showCommand(v, line)
	}
}

func (c *Codec) commandsObserved() bool {
	return c.session.Hub.Verbose(2) || c.session.Hub.Events.Wants(cache.CommandKinds)
}

// showCommand leaves out lines that are no command: a misplaced data line may
// hold anything, a password included.
func (c *Codec) showCommand(v *Verb, line []byte) {
	if v == nil {
		return
	}
	c.cache.NoteCommand(v.Name, line)
	if c.session.Hub.Verbose(2) {
		c.session.Hub.Log.Debug().Int("conn", c.cache.ID).Bytes("line", line[:min(len(line), 512)]).Msg("command")
	}
}
