package protocol

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
)

// Dialect holds everything on which memcached and Arcus disagree. Both dialects
// serve all the commands of both servers. Replies include their CRLF.
type Dialect struct {
	// Name is the value of --dialect.
	Name string
	// Version is the release whose behaviour clients may assume.
	Version string

	UnknownCommand string
	UnknownStats   string
	TooFewWords    string
	// TooManyWords is empty if surplus words are ignored.
	TooManyWords string
	TooLarge     string
	// BadExptime answers touch and gat; BadFlushDelay answers flush_all.
	BadExptime    string
	BadFlushDelay string
	// BadShutdown answers a shutdown whose argument is neither a number nor graceful.
	BadShutdown string

	MaxKeyBytes int
	// MaxLineBytes is how much may come without a line end, for most commands.
	MaxLineBytes int

	Rules cache.Rules

	// NegativeFlushDelay reads one as "now" rather than as an error.
	NegativeFlushDelay bool
	// WideNumbers lets an exptime, and the length of a value that is to be skipped,
	// have 64 bits rather than 32.
	WideNumbers bool
	// SkipAfterMalformed skips the data of a malformed line whose length could be
	// read. The data of a line that only exceeds a limit is always skipped.
	SkipAfterMalformed bool
	// StrictDelete refuses the hold time that delete once had, unless it is 0.
	StrictDelete bool
	// DumpTimes gives "stats cachedump" Arcus's lines.
	DumpTimes bool
	// OneClass reports on class 0, which has nearly every item in Arcus and every item here.
	OneClass bool
	// DrainingShutdown makes a bare shutdown answer, and let clients leave first.
	DrainingShutdown bool
}

// LongLineBytes is the longest line of a collection command, in any dialect.
const LongLineBytes = 24576

var dialects = [...]Dialect{
	config.Memcached: {
		Name:               "memcached",
		Version:            "1.6.45",
		UnknownCommand:     "ERROR\r\n",
		UnknownStats:       "ERROR\r\n",
		TooFewWords:        "CLIENT_ERROR bad command line format\r\n",
		TooLarge:           "SERVER_ERROR object too large for cache\r\n",
		BadExptime:         "CLIENT_ERROR invalid exptime argument\r\n",
		BadFlushDelay:      "CLIENT_ERROR invalid exptime argument\r\n",
		BadShutdown:        "CLIENT_ERROR invalid shutdown mode\r\n",
		MaxKeyBytes:        250,
		MaxLineBytes:       2048,
		NegativeFlushDelay: true,
		SkipAfterMalformed: true,
	},
	config.Arcus: {
		Name:             "arcus",
		Version:          "1.15.0",
		UnknownCommand:   "ERROR no matching command\r\n",
		UnknownStats:     "ERROR no matching stat\r\n",
		TooFewWords:      "ERROR no matching command\r\n",
		TooManyWords:     "ERROR no matching command\r\n",
		TooLarge:         "CLIENT_ERROR object too large for cache\r\n",
		BadExptime:       "CLIENT_ERROR bad value\r\n",
		BadFlushDelay:    "CLIENT_ERROR bad command line format\r\n",
		BadShutdown:      "CLIENT_ERROR bad command line format\r\n",
		MaxKeyBytes:      engine.MaxKeyBytes,
		MaxLineBytes:     LongLineBytes,
		Rules:            cache.Rules{StrictPrefixes: true, StickyItems: true, FullDetail: true, RefuseMoved: true},
		WideNumbers:      true,
		StrictDelete:     true,
		DumpTimes:        true,
		OneClass:         true,
		DrainingShutdown: true,
	},
}

// DialectOf returns the table of a dialect.
func DialectOf(d config.Dialect) *Dialect { return &dialects[d] }
