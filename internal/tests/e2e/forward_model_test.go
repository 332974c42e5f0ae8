package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

// script makes random commands whose replies do not depend on the node that gives them.
type script struct{ *rand.Rand }

func (s script) oneOf(words ...string) string { return words[s.IntN(len(words))] }
func (s script) key(kind string) string       { return fmt.Sprintf("p%d:%s%d", s.IntN(2), kind, s.IntN(9)) }

func (s script) keys(kind string, separator string) (list string, count int) {
	var keys []string
	for range 1 + s.IntN(12) {
		keys = append(keys, s.key(kind))
	}
	return strings.Join(keys, separator), len(keys)
}

func (s script) value() string {
	switch s.IntN(40) {
	case 0:
		return strings.Repeat("L", s.IntN(300_000))
	case 1:
		return strings.Repeat("X", 420_000) // Too large.
	case 2:
		return "\r\nflush_all\r\n"
	}
	return fmt.Sprint(s.IntN(1000))
}

func (s script) scan() string {
	return fmt.Sprintf("%d..%d%s", s.IntN(40), s.IntN(40), s.oneOf("", "", " 0 EQ 0x01"))
}

func (s script) element(ending string) string {
	value := strings.Repeat("e", s.IntN(3)*s.IntN(9000))
	switch s.IntN(5) {
	case 0:
		return fmt.Sprintf("lop insert %s -1 %d create 0 0 200%s\r\n%s\r\n", s.key("l"), len(value), ending, value)
	case 1:
		return fmt.Sprintf("mop upsert %s f%d %d create 0 0 0%s\r\n%s\r\n", s.key("m"), s.IntN(4), len(value), ending, value)
	case 2:
		return fmt.Sprintf("bop delete %s %d%s\r\n", s.key("b"), s.IntN(40), ending)
	}
	return fmt.Sprintf("bop insert %s %d 0x0%d %d create %d 0 6 %s%s\r\n%s\r\n", s.key("b"), s.IntN(40), s.IntN(2), len(value),
		s.IntN(3), s.oneOf("smallest_trim", "largest_trim"), ending, value)
}

func (s script) text() string {
	key, value, noreply := s.key("k"), s.value(), s.oneOf("", "", " noreply")
	switch s.IntN(17) {
	case 0, 1:
		return fmt.Sprintf("%s %s 1 %s %d%s\r\n%s\r\n", s.oneOf("set", "set", "add", "replace", "append"), key, s.oneOf("0", "0", "0", "1e9"), len(value), noreply, value)
	case 2:
		return s.oneOf("get ", "gets ") + key + "\r\n"
	case 3:
		list, _ := s.keys("k", " ")
		return s.oneOf("get ", "gat 100 ", "gats 0 ") + list + "\r\n"
	case 4:
		return s.oneOf("delete "+key, "incr "+key+" 3", "touch "+key+" 50") + noreply + "\r\n"
	case 5:
		return fmt.Sprintf("ms %s %d k O7%s\r\n%s\r\n", key, len(value), s.oneOf("", " q", " ME", " MA"), value)
	case 6:
		return s.oneOf("mg", "md", "ma") + " " + key + " k v" + s.oneOf("", " q", " t") + "\r\n"
	case 7:
		list, count := s.keys("k", " ")
		return fmt.Sprintf("mget %d %d\r\n%s\r\n", len(list), count, list)
	case 8, 9:
		return s.element(noreply)
	case 10, 11:
		var pipe string
		for range 1 + s.IntN(20) {
			pipe += s.element(" pipe")
		}
		return pipe + s.element("")
	case 12:
		return s.oneOf("lop get "+s.key("l")+" 0..-1", "bop get "+s.key("b")+" "+s.scan(), "mop get "+s.key("m")+" 2 1\r\nf1", "getattr "+s.key("b")) + "\r\n"
	case 13:
		list, count := s.keys("b", s.oneOf(" ", ","))
		return fmt.Sprintf("bop mget %d %d %s 5\r\n%s\r\n", len(list), count, s.scan(), list)
	case 14, 15:
		var keys []string
		for _, i := range s.Perm(18)[:1+s.IntN(8)] {
			keys = append(keys, fmt.Sprintf("p%d:%s%d", i%2, s.oneOf(append(strings.Split(strings.Repeat("b", 40), ""), "l")...), i/2))
		}
		if s.IntN(20) == 0 {
			keys = append(keys, keys[0])
		}
		list := strings.Join(keys, s.oneOf(" ", ","))
		window := s.oneOf("9", "2 3", "30 duplicate", "4 duplicate", "7 unique")
		return fmt.Sprintf("bop smget %d %d %s %s\r\n%s\r\n", len(list), len(keys), s.scan(), window, list)
	}
	if s.IntN(30) > 0 {
		return "mn\r\n"
	}
	return s.oneOf("flush_all", "flush_prefix p0", "flush_prefix absent") + noreply + "\r\n"
}

func (s script) binary() string {
	key := s.key("k")
	switch s.IntN(4) {
	case 0:
		return binarytest.Store([]byte{0x01, 0x11, 0x02, 0x13}[s.IntN(4)], key, s.value()).Request()
	case 1:
		return binarytest.Packet{Opcode: []byte{0x04, 0x14}[s.IntN(2)], Key: key}.Request()
	}
	return binarytest.Packet{Opcode: []byte{0x00, 0x09, 0x0c, 0x0d}[s.IntN(4)], Key: key}.Request()
}

// converse sends requests while it reads, and returns all replies.
func converse(t *testing.T, s *servertest.Server, requests string) []byte {
	conn := s.Dial()
	go func() {
		_, _ = io.WriteString(conn.Socket(), requests)
		_ = conn.Socket().(interface{ CloseWrite() error }).CloseWrite()
	}()
	replies, err := io.ReadAll(bufio.NewReader(conn.Socket()))
	must.Succeed(t, err)
	conn.Close()
	return replies
}

func requireSameReplies(t *testing.T, round int, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("round %d, after %q:\n got %.200q\nwant %.200q", round, want[max(at-100, 0):at], got[at:], want[at:])
	}
}

func TestAClusterAnswersAsOneNodeDoes(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			configure := func(cfg *config.Config, _ *server.Options) {
				cfg.Dialect, cfg.NoCAS, cfg.Limits.MaxItemBytes = []config.Dialect{config.Memcached, config.Arcus}[seed%2], true, 400_000
			}
			single, nodes := servertest.Start(t, configure), servertest.StartCluster(t, 3, configure)
			s := script{rand.New(rand.NewPCG(seed, 0))}
			for round := range 30 {
				single.Advance(5 * time.Second)
				nodes[0].Advance(5 * time.Second)
				command := s.text
				if round%5 == 4 {
					command = s.binary
				}
				compareRound(t, round, command, 1+s.IntN(150), nodes[round%3], single)
			}
		})
	}
}

// compareRound sends so many commands to both servers, and requires the same replies.
func compareRound(t *testing.T, round int, command func() string, count int, subject, model *servertest.Server) {
	t.Helper()
	var requests strings.Builder
	for range count {
		requests.WriteString(command())
	}
	requireSameReplies(t, round, converse(t, subject, requests.String()), converse(t, model, requests.String()))
}
