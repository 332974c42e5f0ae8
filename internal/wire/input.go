package wire

const (
	// readBytes is the size of the buffer that a read normally fills.
	readBytes = 16 << 10
	// minRead is the least room that is worth a system call.
	minRead = 2 << 10
)

// Input is what a connection has received and not yet parsed.
type Input struct {
	pool       *Pool
	buffer     []byte
	start, end int
}

// NewInput returns an empty input that borrows from pool.
func NewInput(pool *Pool) Input { return Input{pool: pool} }

// Bytes returns the unparsed bytes. They stay valid, even once consumed, until
// the next Space, Shrink or Reset.
func (in *Input) Bytes() []byte { return in.buffer[in.start:in.end] }

// Len returns the number of unparsed bytes.
func (in *Input) Len() int { return in.end - in.start }

// Consume marks the first n bytes as parsed.
func (in *Input) Consume(n int) { in.start += n }

// Unconsume takes back the last n bytes that were consumed, while they are still valid.
func (in *Input) Unconsume(n int) { in.start -= n }

// Space returns room for a read, to be followed by Commit. It is empty if the
// buffer would have to grow past limit, or past the server's budget.
func (in *Input) Space(limit int) []byte {
	size := len(in.buffer)
	switch {
	case size >= readBytes && size-in.end >= minRead && in.Len() > 0:
	case size >= readBytes && in.Len() <= size/4*3:
		in.moveTo(in.buffer)
	case size < limit:
		if larger := in.pool.Get(max(2*size, readBytes)); larger != nil {
			in.replace(larger)
		}
	}
	return in.buffer[in.end:]
}

// Cap returns the size of the buffer. Space needs twice that of the budget to grow it.
func (in *Input) Cap() int { return len(in.buffer) }

// Commit adds n bytes that were read into Space.
func (in *Input) Commit(n int) { in.end += n }

// Shrink gives back what the unparsed bytes do not need, before a wait.
func (in *Input) Shrink() {
	if in.Len() == 0 {
		in.Reset()
	} else if len(in.buffer) >= readBytes && in.Len() <= min(len(in.buffer)/4, basicBufferBytes) {
		in.replace(in.pool.Get(in.Len()))
	}
}

// Reset drops everything.
func (in *Input) Reset() {
	in.pool.Put(in.buffer)
	in.buffer, in.start, in.end = nil, 0, 0
}

func (in *Input) moveTo(buffer []byte) {
	in.buffer, in.start, in.end = buffer, 0, copy(buffer, in.Bytes())
}

func (in *Input) replace(buffer []byte) {
	old := in.buffer
	in.moveTo(buffer)
	in.pool.Put(old)
}
