package text

// observe shows a command to whoever is listening. It leaves out lines that are
// no command: a misplaced data line may hold anything, a password included.
func (c *Codec) observe(v *verb, line []byte) {
	if c.Server.Verbosity.Load() >= 2 && v != nil {
		c.Server.Log.Debug().Int("conn", c.ID).Bytes("line", line[:min(len(line), 512)]).Msg("command")
	}
}
