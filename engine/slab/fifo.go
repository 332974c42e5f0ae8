package slab

const tagsPerPage = pageBytes / 4

// fifo is a queue of tags in a list of pages, joined by their ring links. It
// holds tags rather than refs so that items can move and be replaced unnoticed.
type fifo struct {
	first, last page
	// head and tail are places in the first and the last page.
	head, tail    int
	length, pages int
}

func (s *shard) fifoTag(p page, i int) *uint32 { return at[uint32](s.memory, p.start()+ref(i)*4) }

func (q *fifo) needsPage() bool { return q.pages == 0 || q.tail == tagsPerPage }

// pushTag takes a spare page if the queue needs one.
func (s *shard) pushTag(q *fifo, tag uint64) {
	if q.needsPage() {
		p := s.takeSpare()
		if q.pages == 0 {
			q.first, q.head = p, 0
		} else {
			s.info[q.last].links[0].next = p
		}
		q.last, q.tail = p, 0
		q.pages++
	}
	*s.fifoTag(q.last, q.tail) = uint32(tag >> 32)
	q.tail++
	q.length++
}

// popTags drops n tags, which must lie in the first page.
func (s *shard) popTags(q *fifo, n int) {
	q.head += n
	q.length -= n
	if q.length == 0 || q.head == tagsPerPage {
		s.spare = append(s.spare, q.first)
		q.first, q.head = s.info[q.first].links[0].next, 0
		q.pages--
	}
}

// peekTag returns the tag that many places behind the head, if it is in the same page.
func (s *shard) peekTag(q *fifo, places int) (uint64, bool) {
	if places >= q.length || q.head+places >= tagsPerPage {
		return 0, false
	}
	return uint64(*s.fifoTag(q.first, q.head+places)) << 32, true
}
