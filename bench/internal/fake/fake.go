// Package fake is a small cache server for the tests of bench. It can be told
// to misbehave.
package fake

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Server knows get, set, stats and enough of the collection commands. It
// evicts first in, first out.
type Server struct {
	// Capacity, if set, is the most bytes of values to keep.
	Capacity int
	// Plain servers have no collections.
	Plain bool
	// Chatty servers answer in spite of noreply.
	Chatty bool
	// Alter, if set, sees each reply before it is sent, and may replace it.
	// Calls do not overlap. It hangs up by returning nil.
	Alter func(reply []byte) []byte

	mu          sync.Mutex
	items       map[string]item
	order       []string
	bytes       int
	collections map[string]*collection
	commands    int
}

type item struct {
	data    []byte
	exptime int64
}

type collection struct {
	flags    string
	elements map[int][]byte
}

// Start serves on a loopback port until the test ends, and returns the address.
func (s *Server) Start(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go s.Serve(listener)
	return listener.Addr().String()
}

// Serve returns when the listener is closed.
func (s *Server) Serve(listener net.Listener) {
	s.items, s.collections = map[string]item{}, map[string]*collection{}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go s.converse(conn)
	}
}

func (s *Server) converse(conn net.Conn) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	for {
		line, err := in.ReadString('\n')
		if err != nil {
			return
		}
		words := strings.Fields(line)
		data, err := readData(in, words)
		if err != nil {
			return
		}
		reply := s.reply(words, data)
		if reply == nil {
			return
		}
		if len(reply) > 0 {
			_, _ = conn.Write(reply) // The next read fails too.
		}
	}
}

func number(word string) int {
	n, _ := strconv.Atoi(word)
	return n
}

func readData(in io.Reader, words []string) ([]byte, error) {
	at := 4
	if words[0] == "sop" {
		at = 3
	} else if words[0] != "set" && (len(words) < 2 || !strings.HasSuffix(words[1], "sert")) {
		return nil, nil
	}
	data := make([]byte, number(words[at])+2)
	_, err := io.ReadFull(in, data)
	return data[:len(data)-2], err
}

func (s *Server) reply(words []string, data []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commands++
	var out bytes.Buffer
	switch {
	case words[0] == "get":
		s.get(&out, words[1:])
	case words[0] == "set":
		s.set(words[1], item{data, int64(number(words[3]))})
		out.WriteString("STORED\r\n")
	case words[0] == "stats": // It reports a millisecond of CPU for each command.
		fmt.Fprintf(&out, "STAT rusage_user %f\r\nEND\r\n", float64(s.commands)/1000)
	case s.Plain:
		out.WriteString("ERROR\r\n")
	case words[0] == "getattr":
		fmt.Fprintf(&out, "ATTR count=%d\r\nEND\r\n", len(s.collections[words[1]].elements))
	default:
		s.collect(&out, words, data)
	}
	if words[len(words)-1] == "noreply" && !s.Chatty {
		return []byte{}
	}
	if s.Alter != nil {
		return s.Alter(out.Bytes())
	}
	return out.Bytes()
}

func (s *Server) get(out *bytes.Buffer, keys []string) {
	for _, key := range keys {
		if it, ok := s.items[key]; ok && (it.exptime == 0 || time.Now().Unix() < it.exptime) {
			fmt.Fprintf(out, "VALUE %s 0 %d\r\n%s\r\n", key, len(it.data), it.data)
		}
	}
	out.WriteString("END\r\n")
}

func (s *Server) set(key string, it item) {
	old, replaced := s.items[key]
	if !replaced {
		s.order = append(s.order, key)
	}
	s.items[key] = it
	for s.bytes += len(it.data) - len(old.data); s.Capacity > 0 && s.bytes > s.Capacity; s.order = s.order[1:] {
		s.bytes -= len(s.items[s.order[0]].data)
		delete(s.items, s.order[0])
	}
}

func (s *Server) collect(out *bytes.Buffer, words []string, data []byte) {
	c := s.collections[words[2]]
	switch {
	case data != nil:
		if c == nil {
			c = &collection{flags: words[len(words)-4], elements: map[int][]byte{}}
			s.collections[words[2]] = c
		}
		place := number(words[3])
		if words[0] == "lop" || words[0] == "sop" {
			place = len(c.elements)
		}
		c.elements[place] = data
		out.WriteString("REPLACED\r\n")
	case c == nil:
		out.WriteString("NOT_FOUND\r\n")
	default:
		from, to, _ := strings.Cut(words[3], "..")
		fmt.Fprintf(out, "VALUE %s %d\r\n", c.flags, number(to)-number(from)+1)
		for bkey := number(from); bkey <= number(to); bkey++ {
			fmt.Fprintf(out, "%d %d %s\r\n", bkey, len(c.elements[bkey]), c.elements[bkey])
		}
		out.WriteString("END\r\n")
	}
}
