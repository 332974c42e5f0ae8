package text

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine/slab"
	"github.com/quiver-cache/quiver/internal/config"
)

// forest returns a codec on the default engine with 100 trees, whose bkeys run
// from 1000, and the words and the data line that name them all.
func forest(t testing.TB, elements int) (r *rig, header, list string) {
	r = newRig(t, config.Arcus, slab.New)
	keys := make([]string, 100)
	for i := range keys {
		keys[i] = fmt.Sprintf("key:%016d", i)
		for bkey := range elements {
			r.feed(fmt.Appendf(nil, "bop insert %s %d 32 create 0 noreply\r\n%032d\r\n", keys[i], 1000+bkey, bkey))
		}
	}
	list = strings.Join(keys, " ")
	return r, fmt.Sprint(len(list), " ", len(keys)), list
}

func TestCommandsAllocateNothing(t *testing.T) {
	r, header, keys := forest(t, 30)
	defer r.close()
	for _, request := range []string{
		"lop create l 0 0 0 error|lop insert l -1 1 create 0 0 0|v|lop get l 0..-1|lop delete l 0 drop|",
		"sop insert s 1 create 0|v|sop exist s 1|v|sop get s 5|sop delete s 1|v|",
		"mop upsert m f 1 create 0|v|mop update m f 1|v|mop get m 3 2|f g|mop delete m 3 2|f,g|",
		"bop upsert b 1 0x01 1 create 0|v|bop update b 1 0 & 0x01 -1|bop incr b 2 1 5 0x01|bop delete b 2..3 1|",
		"bop get b 0..9 0 & 0x0F EQ 0x01,0x02 0 5|bop count b 0x00..0xFF|bop position b 1 asc|bop gbp b asc 0..5|bop pwg b 1 asc 2|",
		"bop insert b 1 1 pipe|v|bop incr b 2 1 1 pipe|sop exist s 1|v|",
		"getattr b|getattr b type flags count count count count count count count count count|setattr b maxcount=5 maxbkeyrange=9|",
		"set k 0 0 1|v|mgets 5 3|k x k|",
		"bop mget " + header + " 0..9999 20|" + keys + "|",
		"bop smget " + header + " 0..9999 500 duplicate|" + keys + "|",
		"bop smget " + header + " 0..9999 0 NE 0x01 5 50|" + keys + "|",
	} {
		input := wireForm(request)
		allocations := testing.AllocsPerRun(20, func() {
			r.output = r.output[:0]
			r.feed(input)
		})
		if allocations != 0 || len(r.output) == 0 || bytes.Contains(r.output, []byte("ERROR")) {
			t.Errorf("%.80s: %v allocations, reply %.200q", request, allocations, r.output)
		}
	}
}

func TestAnIdleCodecIsSmall(t *testing.T) {
	if size := reflect.TypeFor[Codec]().Size(); size > 320 {
		t.Errorf("every connection spends %d bytes on its codec", size)
	}
	r := newRig(t, config.Arcus, slab.New)
	r.feed(wireForm(fuzzSetup + "lop insert l 0 1 pipe|a|mop get m 1 1|f|bop smget 3 2 9..0 5 unique|b c|"))
	if r.op != nil || r.session.Buffers.Lent() != 0 {
		t.Errorf("between commands it holds %d buffers and the operation %p", r.session.Buffers.Lent(), r.op)
	}
	r.close()
}

func BenchmarkTreeCommands(b *testing.B) {
	const depth = 16
	r, _, _ := forest(b, 4000)
	defer r.close()
	for name, request := range map[string]string{
		"get20":  "bop get key:0000000000000042 1000..1019|",
		"upsert": "bop upsert key:0000000000000042 1000 32|" + strings.Repeat("v", 32) + "|",
	} {
		b.Run(name, func(b *testing.B) {
			input := wireForm(strings.Repeat(request, depth))
			for i := 0; i < b.N; i += depth {
				r.output = r.output[:0]
				r.feed(input)
			}
		})
	}
}
