//go:build integration

package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/internal/textconn"
)

const (
	ringWriters   = 4
	keysPerWriter = 256
	// shunTime keeps the writers from all waiting for one node that hangs.
	shunTime = 3 * time.Second
	clock    = "15:04:05.000"
)

// ringLoad is what the clients of a cluster share.
type ringLoad struct {
	nodes []*node
	// lossless makes a fault of every miss and failed call.
	lossless bool
	keys     [ringWriters][keysPerWriter]atomic.Pointer[ringKey]
	made     atomic.Int64

	writes, failedWrites, hits, misses, failedReads atomic.Int64
}

// renew puts a new key in a writer's slot.
func (l *ringLoad) renew(writer, slot int) *ringKey {
	number := l.made.Add(1)
	k := &ringKey{name: fmt.Sprint("k:", number), kind: [...]kind{register, counter, register, list}[slot%4]}
	if k.kind == register {
		k.padding = "-" + k.name
		if slot%64 == 62 { // It takes several reads to arrive.
			k.padding = strings.Repeat(k.padding, 8000)
		}
	}
	l.keys[writer][slot].Store(k)
	return k
}

// ringClient knows nothing of the ring. It sends pipelines to one node at a time.
type ringClient struct {
	*ringLoad
	random *rand.Rand
	// writer is the number of its own keys. A client without any stays with its first node.
	writer   int
	entry    int
	conn     *textconn.Conn
	failedAt [maxProcesses]time.Time
}

const noKeys = -1

// A call is a command, and what checks its reply. That returns an error only for a fault.
type call struct {
	command string
	check   func() error
}

func (c *ringClient) run(ctx context.Context) error {
	defer c.hangUp()
	for ; ctx.Err() == nil; time.Sleep(4 * pace) {
		if !c.nodes[c.entry].open.Load() || c.random.IntN(50) == 0 {
			c.hangUp()
		}
		err := c.connect()
		if err == nil && c.conn != nil {
			err = c.pipeline()
		}
		if err != nil {
			return fmt.Errorf("at %s through node %d: %w", time.Now().Format(clock), c.entry, err)
		}
	}
	return nil
}

// connect may leave the client without a connection.
func (c *ringClient) connect() (err error) {
	if c.conn != nil {
		return nil
	}
	if c.writer != noKeys {
		c.entry = c.random.IntN(len(c.nodes))
	}
	if !c.nodes[c.entry].open.Load() || c.writer != noKeys && time.Since(c.failedAt[c.entry]) < shunTime {
		return nil
	}
	timeout := requestTimeout
	if !c.lossless { // A paused node should wake to requests that are newer than its successor's writes.
		timeout = 500 * time.Millisecond << c.random.IntN(4)
	}
	// The end of the run must not break a pipeline.
	if c.conn, err = (textconn.Dialer{Timeout: timeout}).Dial(context.Background(), c.nodes[c.entry].address); err != nil {
		return c.broken(err)
	}
	return nil
}

func (c *ringClient) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// broken gives up the connection. The calls that are left then find no reply.
func (c *ringClient) broken(err error) error {
	c.hangUp()
	c.failedAt[c.entry] = time.Now()
	if c.lossless {
		return err
	}
	return nil
}

// failure stands for the reply to a call whose connection has broken.
const failure = "SERVER_ERROR: "

func (c *ringClient) line() string {
	if c.conn == nil {
		return failure + "no connection"
	}
	line, err := c.conn.Line()
	if err != nil {
		_ = c.broken(err) // The caller judges the reply.
		return failure + err.Error()
	}
	return line
}

func (c *ringClient) pipeline() error {
	var calls []call
	var commands strings.Builder
	for range 1 + c.random.IntN(16) {
		next := c.nextCall()
		calls = append(calls, next)
		commands.WriteString(next.command + "\r\n")
	}
	if _, err := io.WriteString(c.conn, commands.String()); err != nil && c.broken(err) != nil {
		return err
	}
	for _, call := range calls {
		if err := call.check(); err != nil {
			return fmt.Errorf("%.60q: %w", call.command, err)
		}
	}
	return nil
}

// slot favours the first, so that some keys change within a pipeline and others outlast a fault unchanged.
func (c *ringClient) slot() int { return c.random.IntN(keysPerWriter >> c.random.IntN(7)) }

func (c *ringClient) nextCall() call {
	if c.writer != noKeys && c.random.IntN(2) == 0 {
		return c.write(c.slot())
	}
	var reads []ringRead
	for count := 1 + 11*c.random.IntN(2); len(reads) < count; {
		writer := c.random.IntN(ringWriters)
		r := ringRead{ringKey: c.keys[writer][c.slot()].Load(), own: writer == c.writer}
		r.acked, r.sent = r.latest()
		switch {
		case r.kind == list && count == 1:
			return call{"lop get " + r.name + " 0..-1", func() error { return c.checkList(r) }}
		case r.kind != list && !slices.ContainsFunc(reads, func(other ringRead) bool { return other.name == r.name }):
			reads = append(reads, r)
		}
	}
	command := "get"
	for _, r := range reads {
		command += " " + r.name
	}
	return call{command, func() error { return c.checkGet(reads) }}
}

func (c *ringClient) write(slot int) call {
	k := c.keys[c.writer][slot].Load()
	if _, sent := k.latest(); k.kind != register && sent == maxRingVersions {
		k = c.renew(c.writer, slot)
	}
	version, command := k.begin(c.entry)
	return call{command, func() error {
		reply := c.line()
		before, _ := k.latest()
		o, err := acknowledged, error(nil)
		switch {
		case neverRan(reply):
			o, err = refused, c.failed(&c.failedWrites, reply)
		case strings.HasPrefix(reply, "SERVER_ERROR"):
			o, err = inDoubt, c.failed(&c.failedWrites, reply)
		case reply == "NOT_FOUND" && k.deletes(version):
			err = k.check(nil, before, version-1, c.lossless)
		case reply == "NOT_FOUND" && k.kind == counter:
			o, err = refused, k.check(nil, before, version-1, c.lossless)
		case k.kind == counter && version > 1:
			k.end(version, acknowledged)
			err = c.judge(ringRead{ringKey: k, own: true, sent: version}, reply)
		case reply != "STORED" && reply != "CREATED_STORED" && reply != "DELETED":
			return fmt.Errorf("got the reply %q", reply)
		}
		k.end(version, o)
		if o == acknowledged {
			c.writes.Add(1)
		}
		return err
	}}
}

// failed counts a call that got a reply other than its own.
func (c *ringClient) failed(count *atomic.Int64, reply string) error {
	count.Add(1)
	if c.lossless || !strings.HasPrefix(reply, "SERVER_ERROR") {
		return fmt.Errorf("got the reply %q", reply)
	}
	return nil
}

// ringRead is a key, and its versions when the read was sent.
type ringRead struct {
	*ringKey
	acked, sent int
	own         bool
}

// judge checks a value, a list's elements, or with neither a miss.
func (c *ringClient) judge(r ringRead, values ...string) error {
	found, err := r.versions(values...)
	if err != nil {
		return err
	}
	// A client's own writes take effect in the order of its pipeline.
	if acked, sent := r.latest(); r.own {
		r.acked = acked
	} else {
		r.sent = sent
	}
	if len(values) == 0 {
		c.misses.Add(1)
	} else {
		c.hits.Add(1)
	}
	return r.check(found, r.acked, r.sent, c.lossless)
}

func (c *ringClient) checkGet(reads []ringRead) error {
	for {
		reply := c.line()
		words := strings.Fields(reply)
		hit := len(words) == 4 && words[0] == "VALUE"
		if !hit && reply != "END" {
			return c.failed(&c.failedReads, reply)
		}
		for ; len(reads) > 0 && (!hit || reads[0].name != words[1]); reads = reads[1:] {
			if err := c.judge(reads[0]); err != nil {
				return err
			}
		}
		if !hit {
			return nil
		}
		size, err := strconv.Atoi(words[3])
		if err != nil || len(reads) == 0 {
			return fmt.Errorf("%q is out of place", reply)
		}
		data := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(c.conn, data); err != nil {
			return errors.Join(c.broken(err), c.failed(&c.failedReads, failure))
		}
		if err := c.judge(reads[0], string(data[:size])); err != nil {
			return err
		}
		reads = reads[1:]
	}
}

func (c *ringClient) checkList(r ringRead) error {
	reply := c.line()
	if reply == "NOT_FOUND" {
		return c.judge(r)
	}
	if !strings.HasPrefix(reply, "VALUE ") {
		return c.failed(&c.failedReads, reply)
	}
	var elements []string
	for reply = c.line(); reply != "END"; reply = c.line() {
		if c.conn == nil {
			return c.failed(&c.failedReads, reply)
		}
		_, element, _ := strings.Cut(reply, " ")
		elements = append(elements, element)
	}
	return c.judge(r, elements...)
}
