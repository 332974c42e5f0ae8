package keytext

// The limits of a pattern, which bound the cost of a match.
const (
	maxGlobBytes = 64
	maxGlobStars = 4
)

// The elements of a Glob that are not a literal byte.
const (
	anyByte = 256 + iota
	anyRun
)

// Glob is a pattern of Arcus's scans: * matches any run of bytes, ? any one
// byte, and \ makes one of those three literal. The nil Glob matches everything.
type Glob []uint16

// ParseGlob reads a pattern, or reports that it is malformed or beyond the limits.
func ParseGlob(pattern []byte) (Glob, bool) {
	if len(pattern) == 0 || len(pattern) > maxGlobBytes {
		return nil, false
	}
	var glob Glob
	stars := 0
	for i := 0; i < len(pattern); i++ {
		element := uint16(pattern[i])
		switch pattern[i] {
		case '*':
			element = anyRun
			stars++
		case '?':
			element = anyByte
		case '\\':
			if i++; i == len(pattern) || pattern[i] != '*' && pattern[i] != '?' && pattern[i] != '\\' {
				return nil, false
			}
			element = uint16(pattern[i])
		}
		glob = append(glob, element)
	}
	return glob, stars <= maxGlobStars
}

// Match reports whether the whole text matches. Only the latest star is ever
// retried, so the time is at most the product of the two lengths.
func (g Glob) Match(text []byte) bool {
	next, afterStar, retry := 0, -1, 0
	for i := 0; i < len(text) && g != nil; {
		switch {
		case next < len(g) && g[next] == anyRun:
			next++
			if afterStar, retry = next, i; next == len(g) {
				return true
			}
		case next < len(g) && (g[next] == anyByte || g[next] == uint16(text[i])):
			next, i = next+1, i+1
		case afterStar < 0:
			return false
		default:
			retry++
			next, i = afterStar, retry
		}
	}
	for next < len(g) && g[next] == anyRun {
		next++
	}
	return next == len(g)
}
