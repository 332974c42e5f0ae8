package client

import (
	"bytes"
	"fmt"
	"io"
	"testing"
	"testing/iotest"
)

// An outcome is all that a parser makes of a reply.
type outcome struct {
	value any
	err   error
}

func single[T any](parse func(*reader) (T, error)) func(*reader) outcome {
	return func(in *reader) outcome {
		value, err := parse(in)
		return outcome{value, err}
	}
}

func several[T any](parse func(*reader, []string, []answer[T]) error) func(*reader) outcome {
	return func(in *reader) outcome {
		answers := make([]answer[T], 3)
		err := parse(in, []string{"x", "y", "z"}, answers)
		var given []any
		for _, a := range answers {
			if !a.given && err == nil && in.err == nil {
				panic("a key has neither an answer nor an error")
			}
			given = append(given, a.given, fmt.Sprint(a.err))
		}
		return outcome{given, err}
	}
}

func parsePipe(in *reader, _ []string, answers []answer[uint64]) error {
	p := pipes{sopExist("x", nil), mopDelete("x", []string{"f"}, KeepEmpty), bopArithmetic("bop incr", "x", BKey{}, 1, nil)}
	return p.parse(in, []int{0, 1, 2}, answers)
}

var parsers = []struct {
	parse func(*reader) outcome
	reply string
}{
	{single(keyed("gets", "x", replyBlock).parseItem), "VALUE x 1 4 9,a,b,END"},
	{single(keyed("gets", "x", replyBlock).parseItem), "NOT_MY_KEY 1 2 g,x,END"},
	{single(keyed("incr", "x", replyNumber).parseStatus), "18446744073709551615"},
	{single(keyed("set", "x", replyStored).parseStatus), "SWITCHOVER 127.0.0.1:1"},
	{single(parseAttributes), "ATTR type=b+tree,ATTR expiretime=-1,ATTR minbkey=0x0A,ATTR maxbkey=-1,END"},
	{single(parseValues), "VALUE 0 2,0 ,3 a b,DELETED_DROPPED"},
	{single(parseFields), "VALUE 0 1,f 1 v,END"},
	{single(parseElements), "VALUE 0 2,0x01 0xFF 1 v,0x02 1 w,TRIMMED"},
	{single(parseTrimmed), "VALUE 0 1,1 1 v,TRIMMED"},
	{single(parseNeighbors), "VALUE 4 0 1 0,1 1 v,END"},
	{single(parseMetaItem), "VA 1 c9 t-1 Z X,v"},
	{single(parseMetaItem), "HD t30 W"},
	{single(func(in *reader) (string, error) {
		v, err := parseVersion(in, keyed("gets", "x", replyBlock), probe{})
		return fmt.Sprint(v.item, v.found, v.life.left), err
	}), "VALUE x 1 1 9,v,END,ATTR type=kv,ATTR expiretime=5,END"},
	{single(func(in *reader) (probedSwap, error) {
		return parseProbedSwap(in, probe{meta: true}, swapAt(Item{Key: "x"}, 0))
	}), "HD t5,STORED,HD t6"},
	{several(func(in *reader, _ []string, answers []answer[struct{}]) error {
		return writeList{deletion("x"), deletion("y"), swapAt(Item{Key: "z"}, 0)}.parse(in, []int{0, 1, 2}, answers)
	}), "DELETED,NOT_FOUND,SERVER_ERROR out of memory"},
	{several(parseItems), "VALUE x 0 1 1,v,NOT_MY_KEY 1 2,y,END"},
	{several(parseTrees), "VALUE x TRIMMED 0 1,ELEMENT 1 1 v,VALUE y UNREADABLE,VALUE z NOT_MY_KEY 1 2,END"},
	{several(parseMerge), "ELEMENTS 1,x 0 1 1 v,MISSED_KEYS 1,y NOT_FOUND,TRIMMED_KEYS 1,x 1,DUPLICATED"},
	{several(parsePipe), "RESPONSE 3,EXIST,NOT_MY_KEY 1 2,7,END,VERSION 1"},
}

// A parser must not panic, and a reply that it accepts must be framed by its own
// bytes: it reads the same a byte at a time, and is never accepted cut short.
func FuzzReplyParsers(f *testing.F) {
	for i, p := range parsers {
		f.Add(uint8(i), []byte(lines(p.reply)))
	}
	f.Fuzz(func(t *testing.T, which uint8, input []byte) {
		parse := parsers[int(which)%len(parsers)].parse
		source := bytes.NewReader(input)
		in := newReader(source)
		whole := parse(in)
		if in.err != nil {
			return
		}
		reply := input[:len(input)-source.Len()-in.buf.Buffered()]

		in = newReader(iotest.OneByteReader(bytes.NewReader(reply)))
		if slow := parse(in); in.err != nil || fmt.Sprint(slow.value, slow.err) != fmt.Sprint(whole.value, whole.err) {
			t.Errorf("%q is %v at once, but %v (%v) a byte at a time", reply, whole, slow, in.err)
		}
		in = newReader(bytes.NewReader(reply[:len(reply)-1]))
		parse(in)
		if in.err == nil {
			t.Errorf("%q was accepted without its last byte", reply)
		}
	})
}

func TestRepliesAreReadExactlyAndNoPrefixIsAccepted(t *testing.T) {
	for _, p := range parsers {
		reply := lines(p.reply)
		in := newReader(bytes.NewBufferString(reply + "next"))
		p.parse(in)
		if rest, _ := io.ReadAll(in.buf); in.err != nil || string(rest) != "next" {
			t.Errorf("%q: %v, leaving %q", reply, in.err, rest)
		}
		for n := range len(reply) {
			in := newReader(bytes.NewBufferString(reply[:n]))
			p.parse(in)
			if in.err == nil {
				t.Errorf("%q was accepted", reply[:n])
			}
		}
	}
}
