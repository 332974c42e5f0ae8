package text

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// Most traffic is get, gets, mg, set and ms in their plain form: single spaces, keys
// without control bytes, and CRLF. A run of those is read in one pass, with no words
// and no table. Whatever is not recognised here takes the general way, which alone
// reports errors.

type plainVerb uint8

const (
	plainGet plainVerb = iota
	plainGets
	plainMetaGet
	// The rest are stores.
	plainSet
	plainMetaSet
)

// plainCommand is a command in its plain form, or one key of a get that has several.
// The offsets count from its first byte.
type plainCommand struct {
	verb plainVerb
	// more says that another key of the same get follows. The line then ends with the space before that.
	more, noreply             bool
	keyStart, keyEnd, lineEnd int
	// end is behind the data of a set, which may not have come yet.
	end int

	flags, exptime, size int
	// given has the flags of an mg.
	given letters
}

// undisturbed reports that the client has logged in and may read, that no pipe is open, and that nobody watches commands.
func (c *Codec) undisturbed() bool {
	return c.cache.Role != auth.None && c.pipe.state == pipeClosed && !c.commandsObserved() && c.cache.MayRead()
}

// parse reports whether input begins with the whole line of a plain command, or with the first key of a get.
func (p *plainCommand) parse(input []byte, maxKeyBytes int) bool {
	switch {
	case len(input) < len("get k\r\n"):
		return false
	case string(input[:4]) == "get ":
		p.verb, p.keyStart = plainGet, 4
	case string(input[:4]) == "set ":
		p.verb, p.keyStart = plainSet, 4
	case string(input[:3]) == "mg ":
		p.verb, p.keyStart = plainMetaGet, 3
	case string(input[:3]) == "ms ":
		p.verb, p.keyStart = plainMetaSet, 3
	case string(input[:5]) == "gets ":
		p.verb, p.keyStart = plainGets, 5
	default:
		return false
	}
	return p.parseFromKey(input, maxKeyBytes)
}

func (p *plainCommand) parseFromKey(input []byte, maxKeyBytes int) bool {
	at := plainKeyEnd(input, p.keyStart)
	if at == p.keyStart || at-p.keyStart > maxKeyBytes {
		return false
	}
	p.keyEnd, p.more = at, p.verb <= plainGets && input[at] == ' '
	if p.more {
		p.lineEnd, p.end = at+1, at+1
		return true
	}
	dataBytes := 0
	switch p.verb {
	case plainSet:
		at = p.parseSet(input, at)
		dataBytes = p.size + len(crlf)
	case plainMetaGet:
		at = p.parseMetaFlags(input, at)
	case plainMetaSet:
		at = p.parseMetaSet(input, at)
		dataBytes = p.size + len(crlf)
	}
	p.lineEnd = at + len(crlf)
	p.end = p.lineEnd + dataBytes
	return p.lineEnd <= len(input) && input[at] == '\r' && input[at+1] == '\n'
}

// plainKeyEnd returns where the first space or control byte from start on is, or
// start if there is none before the last two bytes of input.
func plainKeyEnd(input []byte, start int) int {
	for at := start; at < len(input) && at+8 <= cap(input); at += 8 {
		if found := bytesBelow(binary.LittleEndian.Uint64(input[at:at+8]), ' '+1); found != 0 {
			if end := at + bits.TrailingZeros64(found)/8; end+2 <= len(input) {
				return end
			}
			break
		}
	}
	return start
}

// parseSet reads the words after the key, and returns where they end.
func (p *plainCommand) parseSet(input []byte, at int) int {
	p.flags, at = plainNumber(input, at)
	p.exptime, at = plainNumber(input, at)
	p.size, at = plainNumber(input, at)
	const noreply = " noreply"
	rest := input[at:]
	if p.noreply = len(rest) >= len(noreply) && string(rest[:len(noreply)]) == noreply; p.noreply {
		at += len(noreply)
	}
	return at
}

// plainNumber reads a space and a number that is valid as flags, exptime and
// length alike. If they are not there, end is that of the input.
func plainNumber(input []byte, at int) (n, end int) {
	const mostDigits = 10
	for end = at + 1; end < len(input) && input[end]-'0' <= 9 && end-at <= mostDigits; end++ {
		n = n*10 + int(input[end]-'0')
	}
	if end == at+1 || input[at] != ' ' || n > math.MaxInt32-len(crlf) {
		return 0, len(input)
	}
	return n, end
}

// plainMetaFlags has the flags of an mg that have no token, and leave the key as it is.
var plainMetaFlags = func() (flags [256]letters) {
	for _, name := range []byte("cfhklqstuv") {
		flags[name] = letter(name)
	}
	return flags
}()

// parseMetaFlags is parseSet for an mg.
func (p *plainCommand) parseMetaFlags(input []byte, at int) int {
	var given letters
	for ; at+1 < len(input) && input[at] == ' ' && plainMetaFlags[input[at+1]]&^given != 0; at += 2 {
		given |= plainMetaFlags[input[at+1]]
	}
	p.given = given
	return at
}

// parseMetaSet is parseSet for an ms. It leaves the flags to the general way.
func (p *plainCommand) parseMetaSet(input []byte, at int) int {
	const longestFlags = 100
	p.size, at = plainNumber(input, at)
	if at < len(input) && input[at] == ' ' {
		for last := min(at+longestFlags, len(input)); at < last && input[at] >= ' '; {
			at++
		}
	}
	return at
}

// planRun parses the whole plain commands at the start of input, as far as the turn allows.
// In a group each write is a step of its own, and so is any command of another node.
func (c *Codec) planRun(input []byte) []plainCommand {
	run, keys := c.scratch.run[:], c.scratch.keys[:0]
	commands, inGroup := 1+max(c.cache.StepsLeft(), 0), c.cache.InGroup()
	if c.cache.Relayed {
		commands = 1
	}
	// The first whole entries of run make up whole commands, and rest is the input behind them.
	whole, rest := 0, input
	for commands > 0 && len(keys) < len(run) {
		p := &run[len(keys)]
		if whole < len(keys) { // The next key of a get.
			p.verb, p.keyStart = run[whole].verb, 0
			if !p.parseFromKey(input, c.dialect.MaxKeyBytes) {
				break
			}
		} else if !p.parse(input, c.dialect.MaxKeyBytes) || p.more && c.cache.InCluster() {
			break
		}
		if inGroup && p.verb >= plainSet {
			if whole > 0 {
				break
			}
			commands = 1
		}
		keys, input = append(keys, input[p.keyStart:p.keyEnd]), input[min(p.end, len(input)):]
		if !p.more {
			whole, rest, commands = len(keys), input, commands-1
		}
	}
	if whole > 0 {
		c.lookAhead(keys[:whole], rest)
	}
	return run[:whole]
}

// servePlain answers a run of plain commands. It stops early at one that has to wait.
func (c *Codec) servePlain(run []plainCommand, input []byte) (step protocol.Step) {
	c.repeating = false
	for i := range run {
		p := &run[i]
		key := input[p.keyStart:p.keyEnd]
		c.in.Consume(p.lineEnd)
		c.noreply = false
		switch p.verb {
		case plainSet:
			step = c.servePlainSet(p, key, input)
		case plainMetaGet:
			step = c.servePlainMetaGet(p, key, input)
		case plainMetaSet:
			c.session.Request, c.scratch.data, c.faults = input[:p.lineEnd], nil, 0
			step = c.metaSet(splitWords(c.scratch.words[:0], input[p.keyStart:p.lineEnd-len(crlf)]))
		default:
			step = c.servePlainGet(p, key)
		}
		if step == protocol.Line && c.session.Skip == 0 {
			c.out.String(c.session.Line)
			step = protocol.Next
		}
		if step != protocol.Next || c.session.Skip > 0 || c.session.Stream != nil || i == len(run)-1 || c.out.Full() {
			break
		}
		if !p.more {
			c.cache.Charge(1)
		}
		input = input[p.end:]
	}
	return step
}

func (c *Codec) servePlainGet(p *plainCommand, key []byte) protocol.Step {
	c.req.Options = 0
	withCAS := p.verb == plainGets
	switch status := c.answerKey(key, withCAS); {
	case status == engine.OK && !p.more:
		c.out.String(replyEnd)
	case status == engine.OK:
		if c.out.Full() {
			c.resumeGet(withCAS)
		}
	case p.more || p.keyStart == 0: // One of several keys. A stream asks for it again, and deals with the outcome.
		c.in.Unconsume(p.lineEnd - p.keyStart)
		c.resumeGet(withCAS)
	case status == cache.Elsewhere:
		c.forwardKey(&getStream{withCAS: withCAS}, key, true)
	case status == engine.OnFlash:
		rest := c.in.Bytes()
		c.in.Unconsume(p.lineEnd)
		return c.awaitValues(append(c.scratch.keys[:0], key), rest)
	default:
		c.out.String(statusReplies[status])
	}
	return protocol.Next
}

// resumeGet leaves the rest of a get's line to a stream.
func (c *Codec) resumeGet(withCAS bool) {
	c.get, c.req = getStream{codec: c, withCAS: withCAS, resumed: true}, engine.Request{}
	c.session.Stream = &c.get
}

func (c *Codec) servePlainMetaGet(p *plainCommand, key, input []byte) protocol.Step {
	c.session.Request, c.scratch.data = input[:p.lineEnd], nil
	c.req.Key, c.req.Options = key, 0
	flags := input[p.keyEnd : p.lineEnd-len(crlf)]
	c.meta.given, c.meta.flagCount = p.given, uint8(len(flags)/2)
	for i := range len(flags) / 2 {
		c.meta.order[i] = flags[2*i+1]
	}
	return c.answerMetaGet()
}

func (c *Codec) servePlainSet(p *plainCommand, key, input []byte) protocol.Step {
	c.session.Request, c.noreply = input[:p.lineEnd], p.noreply && !c.mustAnswer()
	c.req = engine.Request{}
	c.req.Key, c.req.Flags, c.req.Expiry = key, uint32(p.flags), c.cache.Expiry(int64(p.exptime))
	return c.storeValue(p.size, cache.DropOld)
}
