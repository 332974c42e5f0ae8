package text

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/simple"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// fuzzSetup gives every input something of each type to work on.
const fuzzSetup = "set k 1 0 2|10|lop insert l 0 1 create 2 0 3|a|sop insert s 1 create 3 0 3|a|mop insert m f 1 create 4 0 3|a|" +
	"bop insert b 2 0x01 1 create 5 0 2|2|bop insert b 3 1|3|bop insert b 4 0x0F 1|4|bop insert c 3 1 create 6 0 0|x|" +
	"bop insert h 0x0A 1 create 7 0 0|y|"

var fuzzSeeds = []string{
	"get k l x|gets k|gat 5 k k|touch k 1|delete k 0 noreply|",
	"set a 0 0 3|abc|append a 0 0 1 noreply|d|cas a 0 0 1 9|x|incr k 1|decr n 1 0 0 5|set a x 0 1|v|add a 0 0 1|long|",
	"mg k v k c f t Oab|ms k 1 T5 k|v|ma n N0 J3 v|md aw== b q|me k|mn|",
	"mget 5 3|k x k|mgets 1 1|k|mget 3 2|k,k|mget 1 9|k|",
	"lop create n 0 0 2 head_trim unreadable|lop insert l -1 2|bc|lop get l -1..0 delete|lop delete l 0..1 drop|",
	"sop insert s 1|b|sop exist s 1|b|sop get s 0|sop delete s 1 drop|a|sop exist s 99999|",
	"mop upsert m g 1|b|mop update m f 0||mop get m 3 2|f,g|mop delete m 1 1|f|mop get m 0 0 drop|",
	"bop insert b 5 0x02 1 getrim|5|bop get b 9..0 0 & 0x03 NE 0x00,0x01 1 1|bop count h 0x00..0xFF|bop delete b 0..9 1 drop|",
	"bop update b 4 0 ^ 0xff -1|bop update b 3 0 2|77|bop incr b 3 1|bop decr c 9 1 5 0x01|",
	"bop position b 3 desc|bop gbp b asc 5..0|bop pwg b 4 asc 2|",
	"bop mget 7 4 0..9 1 2|b c x k|bop smget 5 3 9..0 5 unique|b c x|bop smget 3 2 9..0 0 GE 0x01 1 2|b,c|bop smget 3 2 3 1|c c|",
	"getattr b|getattr k type flags|setattr b maxcount=9 overflowaction=error maxbkeyrange=5 readable=on expiretime=9|",
	"lop insert l 0 1 pipe|a|bop incr b 3 1 noreply|sop exist s 1 pipe|a|md k|lop delete l 0 pipe|get k|",
	"bop incr c 3 1 pipe|mop delete m 1 1 pipe|f|lop insert l x 1 pipe|v|sop insert s 1|b|get k|",
	"lop insert l 0 1 pipe|a|bop insert b 1 9 pipe|half",
	"bop smget 3 2 0..9 1|b ",
	"lop insert l 2147483648 2 pipe|mn|bop insert b -1 0x 2|mn|set k -1 0 2|mn|ms k 2 T4294967296 MA|mn|mget 2 4294967296|mn|get k|",
}

func wireForm(lines string) []byte { return []byte(strings.ReplaceAll(lines, "|", crlf)) }

// wholeSets reads all members of a set, where a count would pick some at random.
type wholeSets struct{ engine.Handle }

type wholeSetsEngine struct{ engine.Engine }

func (e wholeSetsEngine) NewHandle() engine.Handle { return wholeSets{e.Engine.NewHandle()} }

func (h wholeSets) Collection(req *engine.CollectionRequest, result *engine.CollectionResult) engine.Status {
	if req.Type == engine.Set {
		req.Count = 0
	}
	return h.Handle.Collection(req, result)
}

// FuzzCodec checks that no input panics or leaks, and that the replies do not
// depend on how it is cut.
func FuzzCodec(f *testing.F) {
	for i, seed := range fuzzSeeds {
		f.Add(wireForm(seed), uint8(0), true)
		f.Add(wireForm(seed), uint8(i+1), false)
	}
	f.Fuzz(func(t *testing.T, input []byte, cut uint8, arcus bool) {
		dialect := config.Memcached
		if arcus {
			dialect = config.Arcus
		}
		// A line beyond the limit is served only if it happens to arrive at once.
		input = input[:min(len(input), protocol.DialectOf(dialect).MaxLineBytes)]
		whole, pieces := replies(t, dialect, input, len(input)+1), replies(t, dialect, input, int(cut)+1)
		if bytes.Contains(input, []byte("sop")) { // A set's members come in any order.
			slices.Sort(whole)
			slices.Sort(pieces)
		}
		if !slices.Equal(whole, pieces) {
			t.Errorf("whole:     %q\nin pieces: %q", whole, pieces)
		}
	})
}

func replies(t *testing.T, dialect config.Dialect, input []byte, pieceBytes int) []string {
	r := newRig(t, dialect, func(settings engine.Config) (engine.Engine, error) {
		store, err := simple.New(settings)
		return wholeSetsEngine{store}, err
	})
	r.feed(wireForm(fuzzSetup))
	for piece := range slices.Chunk(input, pieceBytes) {
		r.feed(piece)
	}
	r.close()
	return strings.Split(string(r.output), crlf)
}
