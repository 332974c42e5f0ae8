//go:build integration

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/textconn"
)

const (
	// requestTimeout outlasts a pause, so that a paused member answers requests that have waited for it.
	requestTimeout = 12 * time.Second
	// pace leaves two cores enough time for seven processes.
	pace = 2 * time.Millisecond
)

// client talks to one member at a time, and is never cut off from it.
type client struct {
	*history
	random    *rand.Rand
	addresses [members]string
	member    int
	conn      *textconn.Conn
}

// ask returns the first line of a reply. Sent is false if the request never left.
func (c *client) ask(ctx context.Context, request string) (reply string, sent bool, err error) {
	if c.conn == nil {
		if c.conn, err = (textconn.Dialer{Timeout: requestTimeout}).Dial(ctx, c.addresses[c.member]); err != nil {
			return "", false, err
		}
	}
	reply, err = c.conn.Exchange(request)
	return reply, true, err
}

func (c *client) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
	time.Sleep(10 * pace)
}

// moveOn goes to any member. A writer stays with one for as long as that
// acknowledges, so two masters would both be written to.
func (c *client) moveOn() {
	c.hangUp()
	c.member = c.random.IntN(members)
}

// neverRan reports whether a reply promises that the write had no effect.
func neverRan(reply string) bool {
	return strings.HasPrefix(reply, "REPL_SLAVE") || strings.HasPrefix(reply, "SWITCHOVER") || reply == "SERVER_ERROR no master is taking writes"
}

func (c *client) write(ctx context.Context) error {
	for k := c.newKey(); ctx.Err() == nil; time.Sleep(pace) {
		acked, filledAt, filled := k.acked.Load(), k.filledAt.Load(), c.filled.Load()
		command, ack := k.write(acked + 1)
		k.sent.Store(acked + 1)
		reply, sent, err := c.ask(ctx, command)
		switch {
		case err == nil && reply == ack:
			k.acked.Store(acked + 1)
			k.filledAt.Store(filled)
			c.noteAck()
			if acked+1 < lastVersion {
				continue
			}
		case !sent || neverRan(reply):
			c.moveOn()
			continue
		case err != nil || strings.HasPrefix(reply, "SERVER_ERROR"):
			c.doubts.Add(1)
			c.moveOn()
		case reply == "NOT_FOUND" || reply == "NOT_STORED":
			if c.filled.Load()-filledAt <= cacheMiB<<20/4 {
				return fmt.Errorf("member %d has lost %s, though version %d was acknowledged", c.member, k.name, acked)
			}
		default:
			return fmt.Errorf("member %d answered %q with %q, not %q", c.member, command, reply, ack)
		}
		k = c.newKey()
	}
	return nil
}

// read checks the client's member, whatever its role.
func (c *client) read(ctx context.Context) error {
	for ; ctx.Err() == nil; time.Sleep(pace) {
		keys := c.latest(4 << c.random.IntN(6))
		if len(keys) == 0 {
			continue
		}
		if _, err := c.check(ctx, keys[c.random.IntN(len(keys))]); err != nil {
			return err
		}
	}
	return nil
}

// check reads a key, and reports whether the member answered.
func (c *client) check(ctx context.Context, k *key) (answered bool, fault error) {
	filledAt, acked := k.filledAt.Load(), k.acked.Load()
	first, _, err := c.ask(ctx, k.read())
	second, hit := "", strings.HasPrefix(first, "VA ") || strings.HasPrefix(first, "ATTR ")
	if hit {
		second, err = c.conn.Line()
	}
	switch {
	case err != nil || strings.HasPrefix(first, "SERVER_ERROR") || neverRan(first):
		c.refusedReads.Add(1)
		c.hangUp()
		return false, nil
	case hit:
		var found int64
		found, fault = k.parse(first, second)
		if fault == nil {
			fault = k.checkHit(found, acked)
		}
	case first == "EN" || first == "NOT_FOUND":
		fault = c.checkMiss(k, acked, filledAt)
	default:
		fault = fmt.Errorf("%q got the reply %q", k.read(), first)
	}
	c.reads.Add(1)
	if fault != nil {
		return true, fmt.Errorf("member %d: %w", c.member, fault)
	}
	return true, nil
}

// fill keeps the cache full and evicting.
func (c *client) fill(ctx context.Context) error {
	value := strings.Repeat("f", 20_000)
	for n := 0; ctx.Err() == nil; n++ {
		c.filled.Add(int64(len(value)))
		reply, sent, _ := c.ask(ctx, fmt.Sprintf("set filler:%d 0 0 %d\r\n%s", n, len(value), value))
		if !sent || neverRan(reply) {
			c.filled.Add(-int64(len(value)))
		}
		if reply != "STORED" {
			c.moveOn()
		}
		time.Sleep(20 * pace)
	}
	return nil
}
