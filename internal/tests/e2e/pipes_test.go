package e2e

import (
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

func TestALongReplyClosesAPipeFirst(t *testing.T) {
	withCollections(t, config.Arcus, func(_ *testing.T, s *servertest.Server) {
		c := s.Dial()
		c.Send("set k 0 0 1 noreply\r\nv\r\nbop insert b 1 1 create 0 0 1 noreply\r\nv\r\n")
		for _, exchange := range [][2]string{
			{"get k", "VALUE k 0 1|v|END"},
			{"gets x y", "END"},
			{"mget 1 1|k", "VALUE k 0 1|v|END"},
			{"mg k v", "VA 1|v"},
			{"getattr k type", "ATTR type=kv|END"},
			{"bop get b 1", "VALUE 0 1|1 1 v|END"},
			{"bop mget 1 1 1 1|x", "VALUE x NOT_FOUND|END"},
			{"bop smget 1 1 1 1|x", "VALUE 0|MISSED_KEYS 1|x|END"},
			{"bop insert b 2 1 getrim|w", "VALUE 0 1|1 1 v|TRIMMED"},
		} {
			c.Send(barsToLines("lop delete none 0 pipe|" + exchange[0] + "|lop delete none 0|"))
			c.Receive(barsToLines("RESPONSE 1|NOT_FOUND|END|" + exchange[1] + "|NOT_FOUND|"))
		}
	})
}

func TestAOneLineReplyIsAPipesLastEntry(t *testing.T) {
	withCollections(t, config.Memcached, func(_ *testing.T, s *servertest.Server) {
		c := s.Dial()
		for _, exchange := range [][2]string{
			{"set k 0 0 1|5", "STORED|END"},
			{"incr k 2", "7|END"},
			{"md x Oab", "NF Oab|END"},
			{"getattr x", "NOT_FOUND|END"},
			{"lop get x 0", "NOT_FOUND|END"},
			{"bop smget 1 1 1 1|k", "TYPE_MISMATCH|END"},
			{"mget 3 1|a b", "CLIENT_ERROR bad data chunk|PIPE_ERROR bad error"},
			{"get", "CLIENT_ERROR bad command line format|PIPE_ERROR bad error"},
			{"frobnicate", "ERROR|PIPE_ERROR bad error"},
		} {
			c.Send(barsToLines("lop delete none 0 pipe|" + exchange[0] + "|lop delete none 0|"))
			c.Receive(barsToLines("RESPONSE 2|NOT_FOUND|" + exchange[1] + "|NOT_FOUND|"))
		}
		c.Send(barsToLines("lop delete none 0 pipe|incr k 1 noreply|delete k noreply|lop delete none 0|"))
		c.Receive(barsToLines("RESPONSE 4|NOT_FOUND|8|DELETED|NOT_FOUND|END|"))
	})
}

func TestTheRestOfAFailedPipeIsDropped(t *testing.T) {
	const failure = "RESPONSE 1|CLIENT_ERROR bad command line format|PIPE_ERROR bad error|"
	withCollections(t, config.Arcus, func(_ *testing.T, s *servertest.Server) {
		c := s.Dial()
		c.Send(barsToLines("mop insert m f 1 create 0 0 0 noreply|v|"))
		// A data line of "version" would be answered if it were read as a command.
		for _, dropped := range []string{
			"mop delete m 1 1 pipe|f",
			"mop delete m 7 1 noreply|version",
			"mop delete m 7 9 pipe|version",
			"mop delete m 0 0 drop pipe",
			"mop upsert m g 7 pipe|version",
			"sop exist s 7 pipe|version",
			"sop delete s 20000 pipe|" + strings.Repeat("x", 20000),
			"bop update b 1 -1 pipe",
			"bop incr b 1 0 pipe",
			"lop insert l x 4 pipe|data",
			"lop insert l x 0 pipe|",
			"lop push l 0 pipe",
			"mop update pipe",
		} {
			c.Send(barsToLines("lop delete l x pipe|" + dropped + "|mop delete m 0 0 pipe|mop delete m 0 0|getattr m count|"))
			c.Receive(barsToLines(failure + "ATTR count=1|END|"))
		}
		// Each of these ends the dropping; those that cannot be piped also run.
		for _, exchange := range [][2]string{
			{"lop delete l x", ""},
			{"lop delete", ""},
			{"bop insert b 1 1 getrim|v", ""},
			{"delete x", "NOT_FOUND|"},
			{"get x", "END|"},
			{"lop get l 0", "NOT_FOUND|"},
			{"lop create l 0 0 0 noreply", ""},
		} {
			c.Send(barsToLines("lop delete l x pipe|" + exchange[0] + "|mop update m f 1|w|"))
			c.Receive(barsToLines(failure + exchange[1] + "UPDATED|"))
		}
	})
}
