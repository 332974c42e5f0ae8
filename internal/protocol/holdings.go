package protocol

// freeSelectionBytes is what a connection's selections may take outside the buffer budget.
const freeSelectionBytes = 16 << 10

// SmallSelection is a number of elements whose selection needs nothing of the buffer budget.
const SmallSelection = 1000

// Hold declares all that the command in progress keeps between two steps, so that
// its connection can be closed if it stalls when others are in need: pinned bytes in
// the cache, and heap bytes for selections. Those exist already, so they may overdraw
// the budget; see [Session.RoomToSelect]. The command must end with Hold(0, 0).
func (s *Session) Hold(pinned, heap int) {
	s.PinnedBytes = pinned
	if heap <= freeSelectionBytes {
		heap = 0
	}
	if heap != s.chargedBytes {
		s.Buffers.Charge(heap - s.chargedBytes)
		s.chargedBytes = heap
	}
}

// RoomToSelect reports whether a command may make a large selection, whose size
// is known only afterwards. If not, it should call AwaitBuffers. Selections leave
// a quarter of the budget to other uses, unless waiting has not helped.
func (s *Session) RoomToSelect() bool {
	budget := s.Buffers.Budget()
	if s.WaitedInVain {
		return budget.Available() >= 0
	}
	return budget.Available() >= int64(s.SelectionHeadroom())
}

// SelectionHeadroom is what RoomToSelect wants to be available.
func (s *Session) SelectionHeadroom() int { return int(s.Buffers.Budget().Limit() / 4) }

// AwaitBuffers reports whether a command that found less than size bytes in the
// buffer budget should return [NeedBuffers] and try again, rather than be refused.
func (s *Session) AwaitBuffers(size int) bool {
	s.WantedBytes = size
	return !s.WaitedInVain && int64(size) <= s.Buffers.Budget().Limit()
}
