package keytext

// The limits of a pattern. Its elements must fit the bits of a uint64.
const (
	maxGlobBytes = 64
	maxGlobStars = 4
)

// Glob is a pattern of Arcus's scans: * matches any run of bytes, ? any one
// byte, and \ makes one of those three literal. The zero Glob matches everything.
//
// It is matched by the Shift-And algorithm, which reads each byte once. Bit i
// stands for the pattern's i-th element, not counting stars.
type Glob struct {
	// accepts has, for each byte, the elements that match it.
	accepts *[256]uint64
	// starred has the elements that a star follows, and last the final element.
	starred, last uint64
	leadingStar   bool
}

// ParseGlob reads a pattern, or reports that it is malformed or beyond the limits.
func ParseGlob(pattern []byte) (Glob, bool) {
	if len(pattern) == 0 || len(pattern) > maxGlobBytes {
		return Glob{}, false
	}
	g := Glob{accepts: new([256]uint64)}
	stars := 0
	for i := 0; i < len(pattern); i++ {
		element := max(g.last<<1, 1)
		switch pattern[i] {
		case '*':
			stars++
			g.starred |= g.last
			g.leadingStar = g.leadingStar || g.last == 0
			continue
		case '?':
			for c := range g.accepts {
				g.accepts[c] |= element
			}
		case '\\':
			i++
			if i == len(pattern) || pattern[i] != '*' && pattern[i] != '?' && pattern[i] != '\\' {
				return Glob{}, false
			}
			fallthrough
		default:
			g.accepts[pattern[i]] |= element
		}
		g.last = element
	}
	return g, stars <= maxGlobStars
}

// Match reports whether the whole text matches, and its work: the number of bytes that it read.
func (g Glob) Match(text []byte) (matched bool, steps int) {
	if g.last == 0 {
		return true, 0
	}
	// reached has the elements at which a match of the text so far can end.
	reached, start := uint64(0), uint64(1)
	for i, c := range text {
		reached = (reached<<1|start)&g.accepts[c] | reached&g.starred
		if !g.leadingStar {
			start = 0
		}
		if reached|start == 0 || reached&g.last&g.starred != 0 {
			return reached != 0, i + 1
		}
	}
	return reached&g.last != 0, len(text)
}
