//go:build !race

package statemachine

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/quiver-cache/quiver/internal/tests/binarytest"
)

// dialogue writes random requests of one kind. Its last request has a known
// reply, which shows that the connection has stayed in step.
type dialogue struct {
	request     func(*author) string
	last, reply string
}

var dialogues = map[string]dialogue{
	"text":        {(*author).text, "mn\r\n", "MN\r\n"},
	"meta":        {(*author).meta, "mn\r\n", "MN\r\n"},
	"collections": {(*author).collection, "mn\r\n", "MN\r\n"},
	"binary": {(*author).binary, binarytest.Packet{Opcode: binarytest.Noop}.Request(),
		"\x81\x0a" + strings.Repeat("\x00", 22)},
}

// script returns count requests, with values of up to about maxValueBytes.
func (d dialogue) script(random *rand.Rand, count, maxValueBytes int) string {
	a := &author{random, maxValueBytes}
	var script strings.Builder
	for range count {
		script.WriteString(d.request(a))
	}
	return script.String() + d.last
}

type author struct {
	*rand.Rand
	maxValueBytes int
}

func (a *author) pick(choices ...string) string { return choices[a.IntN(len(choices))] }

func (a *author) key() string { return a.pick("a", "b", "c", "p:long-key") }

// value is often a counter, and otherwise holds line ends and looks like commands.
func (a *author) value() string {
	size := a.IntN(a.maxValueBytes>>a.IntN(4)>>(a.IntN(3)*4) | 1)
	if a.IntN(4) == 0 {
		return fmt.Sprint(size)
	}
	unit := fmt.Sprintf("get %d\r\n", a.IntN(1000))
	return strings.Repeat(unit, size/len(unit)+1)[:size]
}

// data returns the end of a command: a length, more words, and the data line.
func (a *author) data(words string) string {
	value := a.value()
	return fmt.Sprintf("%d%s\r\n%s\r\n", len(value), words, value)
}

func (a *author) text() string {
	switch a.IntN(8) {
	case 0, 1, 2:
		verb := a.pick("set", "set", "set", "add", "replace", "append", "prepend")
		return fmt.Sprintf("%s %s %d 0 %s", verb, a.key(), a.IntN(9), a.data(a.pick("", "", " noreply")))
	case 3, 4:
		return a.pick("get ", "gets ", "gat 100 ") + a.key() + strings.Repeat(" "+a.key(), a.IntN(3)) + a.pick("\r\n", "\n")
	case 5:
		return "get" + strings.Repeat(" absent", a.IntN(a.maxValueBytes/32+1)) + " " + a.key() + "\r\n"
	case 6:
		return fmt.Sprintf(a.pick("incr %s 3\r\n", "decr %s 1\r\n", "delete %s\r\n", "touch %s 50\r\n"), a.key())
	default:
		return a.pick("nonsense\r\n", "\r\n", "set a 0 0 1\r\nxyz", "set a x 0 2\r\nab\r\n", "version\r\n",
			"get "+strings.Repeat("k", 251)+"\r\n")
	}
}

func (a *author) meta() string {
	switch a.IntN(5) {
	case 0, 1:
		return "ms " + a.key() + " " + a.data(a.pick("", " q", " k Oop T90", " MA", " ME", " Z"))
	case 2, 3:
		return "mg " + a.key() + a.pick(" v", " v k f s t q", " s Oop", " v N30") + "\r\n"
	default:
		return fmt.Sprintf(a.pick("md %s\r\n", "md %s I q\r\n", "ma %s N0 v\r\n", "ma %s MD\r\n"), a.key())
	}
}

func (a *author) collection() string {
	const create = " create 0 0 0"
	n := a.IntN(6)
	switch a.IntN(9) {
	case 0:
		return "lop insert l -1 " + a.data(create)
	case 1:
		return "lop insert l 0 " + a.data(create+" pipe") + "sop insert s " + a.data(create+" pipe") + "lop insert l 0 " + a.data("")
	case 2:
		return fmt.Sprintf("mop %s m f%d %s", a.pick("insert", "upsert"), n, a.data(create))
	case 3, 4:
		return fmt.Sprintf("bop %s %s %d %s", a.pick("insert", "upsert"), a.pick("t", "u"), n, a.data(create))
	case 5:
		return fmt.Sprintf(a.pick("lop get l %d..-1\r\n", "lop get l %d delete\r\n", "bop get t %d..9\r\n", "bop delete u %d drop\r\n"), n)
	case 6:
		return a.pick("mop get m 5 2\r\nf1 f2\r\n", "bop mget 3 2 0..9 5\r\nt u\r\n", "bop smget 3 2 0..9 5 duplicate\r\nt u\r\n")
	case 7:
		return a.pick("sop exist s ", "sop delete s ") + a.data("")
	default:
		return a.pick("set a 0 0 "+a.data(""), "mget 3 2\r\na l\r\n", "getattr t count\r\n", "delete l\r\n")
	}
}

func (a *author) binary() string {
	opcode := func(choices ...byte) byte { return choices[a.IntN(len(choices))] }
	p := binarytest.Packet{Key: a.key()}
	switch a.IntN(9) {
	case 0, 1, 2:
		p = binarytest.Store(opcode(binarytest.Set, binarytest.SetQ, binarytest.Add, binarytest.Replace), p.Key, a.value())
	case 3:
		p.Opcode, p.Value = opcode(binarytest.Append, binarytest.Prepend, 0x7e), a.value()
	case 4, 5, 6:
		p.Opcode = opcode(binarytest.Get, binarytest.GetQ, binarytest.GetK, binarytest.GetKQ, binarytest.Delete)
	case 7:
		p.Opcode, p.Extras = opcode(binarytest.Touch, binarytest.GAT, binarytest.GATKQ), "\x00\x00\x00\x50"
	default:
		p.Opcode, p.Extras = opcode(binarytest.Incr, binarytest.Decr), strings.Repeat("\x00\x00\x00\x00\x00\x00\x00\x03", 3)[:20]
	}
	p.Opaque = a.Uint32()
	return p.Request()
}
