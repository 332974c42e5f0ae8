package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// withCollections runs a test on a new server of each engine.
func withCollections(t *testing.T, dialect config.Dialect, test func(*testing.T, *servertest.Server)) {
	for _, engine := range engines.Names() {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(t, servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Engine, cfg.Dialect = engine, dialect }))
		})
	}
}

func barsToLines(text string) string { return strings.ReplaceAll(text, "|", "\r\n") }

// withNames returns a command, whose %s stands for the size of a list, and that list.
func withNames(command string, names []string) string {
	list := strings.Join(names, " ")
	return fmt.Sprintf(command, fmt.Sprint(len(list), " ", len(names))) + "\r\n" + list + "\r\n"
}

func TestCollectionsKeepTheirRulesInTheMemcachedDialect(t *testing.T) {
	withCollections(t, config.Memcached, func(_ *testing.T, s *servertest.Server) {
		s.Script(`
			=== surplus words are refused
			> lop get k 0 1 2 3 4 5 6 7 8 9
			> getattr k type type type type type type type type type type type type
			> setattr k maxcount=1 maxcount=1 maxcount=1 maxcount=1 maxcount=1 maxcount=1
			> mop get k 0
			< CLIENT_ERROR bad command line format
			< CLIENT_ERROR bad command line format
			< CLIENT_ERROR bad command line format
			< CLIENT_ERROR bad command line format
			=== a bad line has its data skipped, and keys have 250 bytes
			> lop insert {k*251} 0 2 create 0
			> mn
			> lop insert k first 2
			> mn
			> mn
			< CLIENT_ERROR bad command line format
			< CLIENT_ERROR bad command line format
			< MN
			> mget 251 1
			> {k*251}
			< CLIENT_ERROR bad value
			=== a line may be long, and a prefix anything
			>> bop create a/b:k{ *3000}
			~ 0.1
			> 0 0 0
			< CREATED
			=== the exptime -1 has passed
			> lop create gone 0 -1 0
			> getattr gone
			< CREATED
			< NOT_FOUND`)
	})
}

func TestDefectsOfArcusAreNotCopied(t *testing.T) {
	withCollections(t, config.Arcus, func(_ *testing.T, s *servertest.Server) {
		s.Script(`
			=== a range that ends beside the trimmed region does not touch it
			> bop insert b 10 1 create 0 0 1 noreply
			> a
			> bop insert b 20 1 noreply
			> b
			> bop get b 25..20
			< VALUE 0 1
			< 20 1 b
			< END
			=== a huge position does not exist
			> bop gbp b asc 2147483648..4294967295
			< NOT_FOUND_ELEMENT
			=== a tree is named twice even if it has no match
			> bop smget 3 2 30..40 1 unique
			> b b
			< CLIENT_ERROR bad data chunk
			=== an empty tree has no kind
			> bop delete b 20
			> bop count b 0x00..0xFF
			< DELETED
			< COUNT=0
			=== only a tree has bkeys
			> lop create l 0 0 0
			> getattr l minbkey
			< CREATED
			< ATTR_ERROR not found
			=== stray words are refused
			> mop update m f 1 junk
			> bop update b 1 0 & 0 -1
			> bop incr b 1 1 1 0x01 junk
			> sop exist s 1 noreply
			< CLIENT_ERROR bad command line format
			< CLIENT_ERROR bad command line format
			< CLIENT_ERROR bad command line format
			< CLIENT_ERROR bad command line format`)
	})
}

func TestAFilterHasAtMostAHundredValues(t *testing.T) {
	withCollections(t, config.Arcus, func(_ *testing.T, s *servertest.Server) {
		c, wanted := s.Dial(), "0x"+strings.Repeat("AB", 31)
		others := strings.Repeat("0x"+strings.Repeat("00", 31)+",", 99)
		c.Send(barsToLines("bop insert b 1 " + wanted + " 0 create 0||bop count b 1 0 EQ " + others + wanted + "|"))
		c.Send(barsToLines("bop count b 1 0 EQ " + others + wanted + "," + wanted + "|"))
		c.Receive(barsToLines("CREATED_STORED|COUNT=1|CLIENT_ERROR bad command line format|"))
	})
}

func TestLongCollectionRepliesAreNotTorn(t *testing.T) {
	// More than the socket's buffers hold, so the reply is still under way at the delete.
	const elements = 800
	value := func(i int) string { return fmt.Sprintf("16000 %016000d", i) }
	withCollections(t, config.Arcus, func(_ *testing.T, s *servertest.Server) {
		writer, reader, leaver := s.Dial(), s.Dial(), s.Dial()
		for _, read := range []struct{ request, first, label, last string }{
			{"bop get b 0..9999|", "VALUE 0 800", "", "END|"},
			{"bop smget 1 1 0..9999 2000|b|", "VALUE 800", "b 0 ", "MISSED_KEYS 0|END|"},
		} {
			for i := range elements {
				writer.Send(fmt.Sprintf("bop insert b %d 16000 create 0 noreply\r\n%016000d\r\n", i, i))
			}
			writer.Send("getattr b count\r\n")
			writer.Receive("ATTR count=800\r\nEND\r\n")
			for _, c := range []*texttest.Conn{reader, leaver} {
				c.Send(barsToLines(read.request))
				c.Receive(read.first + "\r\n")
			}
			leaver.Close() // Start checks that its selection is released.
			leaver = s.Dial()
			writer.Send(barsToLines("bop upsert b 799 1|x|delete b|"))
			writer.Receive(barsToLines("REPLACED|DELETED|"))
			for i := range elements {
				reader.Receive(fmt.Sprintf("%s%d %s\r\n", read.label, i, value(i)))
			}
			reader.Receive(barsToLines(read.last))
		}
	})
}

func TestTheLongestNameListsStream(t *testing.T) {
	withCollections(t, config.Arcus, func(_ *testing.T, s *servertest.Server) {
		c, value := s.Dial(), strings.Repeat("v", 2000)
		var keys []string
		var values, fields, missed, trees strings.Builder
		for i := range 10000 {
			key := fmt.Sprintf("key:%040d", i)
			keys = append(keys, key)
			if i%50 != 0 {
				fmt.Fprintf(&missed, "%s NOT_FOUND\r\n", key)
				continue
			}
			c.Send(fmt.Sprintf(barsToLines("set %s 0 0 2000 noreply|%s|mop insert m %[1]s 2000 create 0 noreply|%[2]s|"), key, value))
			fmt.Fprintf(&values, "VALUE %s 0 2000\r\n%s\r\n", key, value)
			fmt.Fprintf(&fields, "%s 2000 %s\r\n", key, value)
		}
		c.Send(withNames("mget %s", keys))
		c.Receive(values.String() + "END\r\n")
		c.Send(withNames("mop get m %s", keys))
		c.Receive("VALUE 0 200\r\n" + fields.String() + "END\r\n")

		trees.WriteString("VALUE b OK 0 20\r\n")
		for i := range 20 {
			c.Send(fmt.Sprintf("bop insert b %d 2000 create 0 noreply\r\n%s\r\n", i, value))
			fmt.Fprintf(&trees, "ELEMENT %d 2000 %s\r\n", i, value)
		}
		c.Send(withNames("bop mget %s 0..99 50", strings.Fields(strings.Repeat("b x ", 100))))
		c.Receive(strings.Repeat(trees.String()+"VALUE x NOT_FOUND\r\n", 100) + "END\r\n")

		var absent []string
		for i, key := range keys {
			if i%50 != 0 {
				absent = append(absent, key)
			}
		}
		c.Send(withNames("bop smget %s 0..99 1 unique", absent))
		c.Receive("ELEMENTS 0\r\nMISSED_KEYS 9800\r\n" + missed.String() + "TRIMMED_KEYS 0\r\nEND\r\n")
		c.Send(withNames("mget %s", append(keys, "surplus")))
		c.Receive("CLIENT_ERROR bad value\r\n")
	})
}

func TestANameListBeyondTheBufferBudgetIsSkipped(t *testing.T) {
	s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.BufferBytes = 64 << 10 })
	c, names := s.Dial(), strings.Fields(strings.Repeat(strings.Repeat("k", 200)+" ", 1000))
	for _, command := range []string{"mget %s", "mop get m %s", "bop smget %s 0..9 1"} {
		c.Send(withNames(command, names) + "mn\r\n")
		c.Receive("SERVER_ERROR out of memory\r\nMN\r\n")
	}
}
