package wire

import "bytes"

// BacklogChunkBytes is the unit in which a Backlog takes from the server's budget.
const BacklogChunkBytes = 2 * basicBufferBytes

// Backlog queues input that has been read ahead of a full [Input]. It is kept in
// chunks, so that it takes no more of the budget than it holds and is never copied to grow.
type Backlog struct {
	pool   *Pool
	chunks [][]byte
	// taken is how much of the first chunk has been read.
	taken  int
	length int
	// lineBytes is how much has come since the last line end.
	lineBytes int
}

// NewBacklog returns an empty backlog that borrows from pool.
func NewBacklog(pool *Pool) Backlog { return Backlog{pool: pool} }

// Len returns the number of bytes queued.
func (b *Backlog) Len() int { return b.length }

// InLongLine reports whether the backlog ends in an unfinished line of a chunk or more.
func (b *Backlog) InLongLine() bool { return b.lineBytes >= BacklogChunkBytes }

// Space returns room for a read, which may be empty. Commit must follow one that is not.
func (b *Backlog) Space() []byte {
	if len(b.chunks) == 0 {
		return nil
	}
	last := b.chunks[len(b.chunks)-1]
	return last[len(last):cap(last)]
}

// Grow gives a backlog that has no Space another chunk, unless the budget is spent.
func (b *Backlog) Grow() bool {
	chunk := b.pool.Get(BacklogChunkBytes)
	if chunk != nil {
		b.chunks = append(b.chunks, chunk[:0])
	}
	return chunk != nil
}

// Commit adds n bytes that were read into Space.
func (b *Backlog) Commit(n int) {
	if end := bytes.LastIndexByte(b.Space()[:n], '\n'); end >= 0 {
		b.lineBytes = n - end - 1
	} else {
		b.lineBytes += n
	}
	last := &b.chunks[len(b.chunks)-1]
	*last = (*last)[:len(*last)+n]
	b.length += n
	if b.length == 0 {
		b.Reset()
	}
}

// Read moves the oldest bytes to dst, and returns how many.
func (b *Backlog) Read(dst []byte) (n int) {
	for n < len(dst) && b.length > 0 {
		copied := copy(dst[n:], b.chunks[0][b.taken:])
		n, b.taken, b.length = n+copied, b.taken+copied, b.length-copied
		if b.taken == BacklogChunkBytes {
			b.pool.Put(b.chunks[0])
			b.chunks[0], b.chunks, b.taken = nil, b.chunks[1:], 0
		}
	}
	if b.length == 0 {
		b.Reset()
	}
	return n
}

// Reset drops everything.
func (b *Backlog) Reset() {
	for _, chunk := range b.chunks {
		b.pool.Put(chunk)
	}
	*b = Backlog{pool: b.pool}
}
