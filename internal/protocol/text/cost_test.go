package text

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
)

// cannedHandle answers every call with success and allocates nothing, so that
// whatever is measured is the codec's.
type cannedHandle struct {
	engine.Handle
	value      [32]byte
	bkeys      [cannedElements][8]byte
	selections freeList[cannedSelection]
}

const cannedElements = 20

type cannedSelection struct {
	h    *cannedHandle
	next int
}

func canned(h engine.Handle) engine.Handle {
	c := &cannedHandle{Handle: h}
	for i := range c.bkeys {
		binary.BigEndian.PutUint64(c.bkeys[i][:], uint64(1000+i))
	}
	return c
}

func (h *cannedHandle) Get(_ *engine.Request, item *engine.Item) engine.Status {
	*item = engine.Item{Class: 1, Value: engine.Value{Len: len(h.value), Chunk: h.value[:]}}
	return engine.OK
}

func (h *cannedHandle) AllocateElement(_ []byte, size int, draft *engine.Draft) engine.Status {
	draft.Space = h.value[:size]
	return engine.OK
}

func (h *cannedHandle) Attributes(_ []byte, attrs *engine.Attributes) engine.Status {
	*attrs = engine.Attributes{Type: engine.BTree}
	return engine.OK
}

func (h *cannedHandle) SetAttributes([]byte, *engine.Attributes, engine.AttributeSet) engine.Status {
	return engine.OK
}

func (h *cannedHandle) Collection(req *engine.CollectionRequest, result *engine.CollectionResult) engine.Status {
	*result = engine.CollectionResult{}
	if req.Op == engine.OpRead || req.Op == engine.OpReadAround || req.Op == engine.OpReadPositions {
		s := h.selections.take()
		*s = cannedSelection{h: h}
		result.Elements, result.Count = s, cannedElements
	}
	return engine.OK
}

func (s *cannedSelection) Next(element *engine.Element) bool {
	if s.next == cannedElements {
		return false
	}
	element.Bkey, element.Value.Len, element.Value.Chunk = s.h.bkeys[s.next][:], len(s.h.value), s.h.value[:]
	s.next++
	return true
}

func (s *cannedSelection) Release() { s.h.selections.put(s, 1000) }

func manyKeys(n int) (header, list string) {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint("key:", i)
	}
	list = strings.Join(keys, " ")
	return fmt.Sprint(len(list), " ", n), list
}

func TestCommandsAllocateNothing(t *testing.T) {
	header, keys := manyKeys(200)
	for _, request := range []string{
		"lop create l 0 0 0 error|lop insert l -1 1 create 0 0 0|v|lop get l 0..-1|lop delete l 0 drop|",
		"sop insert s 1|v|sop exist s 1|v|sop delete s 1|v|sop get s 5|",
		"mop upsert m f 1|v|mop update m f 1|v|mop get m 3 2|f g|mop delete m 3 2|f,g|",
		"bop upsert b 0x01 0x02 1|v|bop update b 1 0 & 0x01 -1|bop incr b 1 1 5 0x01|bop delete b 1..2 1|",
		"bop get b 0..9 0 & 0x0F EQ 0x01,0x02 1 5|bop count b 0x00..0xFF|bop position b 1 asc|bop gbp b asc 0..5|bop pwg b 1 asc 2|",
		"bop insert b 1 1 pipe|v|bop incr b 1 1 pipe|sop exist s 1|v|",
		"getattr b|getattr b type flags count count count count count count count count count|setattr b maxcount=5 maxbkeyrange=0x01|",
		"mgets " + header + "|" + keys + "|",
		"bop mget " + header + " 0..9999 20|" + keys + "|",
		"bop smget " + header + " 0..9999 500 duplicate|" + keys + "|",
		"bop smget " + header + " 0..9999 0 NE 0x01 5 50|" + keys + "|",
	} {
		r, input := newRig(t, config.Arcus, canned), wireForm(request)
		allocations := testing.AllocsPerRun(20, func() {
			r.output = r.output[:0]
			r.feed(input)
		})
		if allocations != 0 || len(r.output) == 0 || bytes.Contains(r.output, []byte("ERROR")) {
			t.Errorf("%.80s: %v allocations, reply %.200q", request, allocations, r.output)
		}
		r.close()
	}
}

func TestAnIdleCodecIsSmall(t *testing.T) {
	if size := reflect.TypeFor[Codec]().Size(); size > 320 {
		t.Errorf("every connection spends %d bytes on its codec", size)
	}
	r := newRig(t, config.Arcus, nil)
	r.feed(wireForm(fuzzSetup + "lop insert l 0 1 pipe|a|mop get m 1 1|f|bop smget 3 2 9..0 5 unique|b c|"))
	if r.op != nil || r.Buffers.Lent() != 0 {
		t.Errorf("between commands it holds %d buffers and the operation %p", r.Buffers.Lent(), r.op)
	}
	r.close()
}

func BenchmarkTreeCommands(b *testing.B) {
	const depth = 16
	for name, request := range map[string]string{
		"get20":  "bop get key:0000000000000042 1000..1019|",
		"upsert": "bop upsert key:0000000000000042 1000 32|" + strings.Repeat("v", 32) + "|",
	} {
		b.Run(name, func(b *testing.B) {
			r, input := newRig(b, config.Arcus, canned), wireForm(strings.Repeat(request, depth))
			for i := 0; i < b.N; i += depth {
				r.output = r.output[:0]
				r.feed(input)
			}
		})
	}
}
