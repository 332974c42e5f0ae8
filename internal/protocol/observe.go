package protocol

// Opened tells the observers of a new connection, once its ID, Peer and Listener are set.
func (s *Session) Opened() {}

// Closed tells the observers that a connection has ended.
func (s *Session) Closed() {}
