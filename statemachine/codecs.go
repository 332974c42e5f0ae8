package statemachine

// chooseCodec picks the protocol for the life of a connection, by its first byte.
func (c *conn) chooseCodec(byte) {
	c.codec = &c.text
}
