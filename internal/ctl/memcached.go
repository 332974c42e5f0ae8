package ctl

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/snapshot"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// batchBytes bounds the requests that are sent before any reply is read. They must fit in
// the socket's buffers, since memcached stops reading while its replies are not taken.
const batchBytes = 16 << 10

// Skipped counts the keys that a memcached listed, but that were not copied.
type Skipped struct {
	// Gone counts those that had been deleted, invalidated, evicted or had expired when their turn came.
	Gone uint64 `json:"gone"`
	// Unreadable counts those that could not be asked for, or whose flags have more than 32 bits.
	Unreadable uint64 `json:"unreadable"`
}

func (s Skipped) rows() (rows [][]string) {
	if s.Gone > 0 {
		rows = append(rows, countRow("gone", s.Gone))
	}
	if s.Unreadable > 0 {
		rows = append(rows, countRow("unreadable", s.Unreadable))
	}
	return rows
}

// memcachedReader turns a live memcached's items into a dump. One goroutine owns it.
type memcachedReader struct {
	conn   *textconn.Conn
	binary binaryReader
	dump   *snapshot.Writer
	// sourceTime and targetTime are what the two clocks showed at began.
	began, sourceTime, targetTime time.Time

	// batch has the keys whose requests have yet to be sent.
	batch    []string
	requests []byte
	skipped  Skipped
}

// openMemcached lists the keys, and then reads the items as fast as the stream is read.
func (t Transfer) openMemcached(ctx context.Context, c *textconn.Conn, o *Options, clock func() (time.Time, error)) (stream, error) {
	if err := c.Expect("mn", "MN"); err != nil {
		return stream{}, fmt.Errorf("%s is neither Quiver nor memcached 1.6: %w", c.Addr, err)
	}
	keys, err := t.listKeys(ctx, c)
	if err != nil {
		return stream{}, fmt.Errorf("listing the keys of %s: %w", c.Addr, err)
	}
	m := &memcachedReader{conn: c, began: time.Now()}
	if m.sourceTime, err = serverTime(c); err == nil {
		m.targetTime, err = clock()
	}
	if err != nil {
		_ = keys.file.Close()
		return stream{}, err
	}
	ctx, hangUp := context.WithCancel(ctx)
	withoutLogin := *o // A memcached that asks for a text login does not speak the binary protocol.
	withoutLogin.User, withoutLogin.Password, withoutLogin.PasswordFile = "", "", ""
	m.binary.dial = func() (*textconn.Conn, error) { return withoutLogin.DialServer(ctx, c.Addr) }

	r, w := io.Pipe()
	m.dump = snapshot.NewWriter(w, engine.Time(m.targetTime.Unix()), keys.count)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer keys.file.Close()
		w.CloseWithError(m.copyAll(keys))
	}()
	finish := func() Skipped {
		_ = r.Close()
		hangUp()
		<-done
		return m.skipped
	}
	return stream{r, "the memcached at " + c.Addr, finish}, nil
}

func (m *memcachedReader) copyAll(keys *keyList) error {
	err := keys.each(func(k crawledKey) error {
		named := metaKeyOf(k.key)
		if len(named.word) > memcachedKeyBytes {
			return m.copyInBinary(k)
		}
		m.batch, m.requests = append(m.batch, k.key), append(append(m.requests, named.getRequest()...), "\r\n"...)
		if len(m.requests) < batchBytes {
			return nil
		}
		return m.copyBatch()
	})
	if err == nil {
		err = m.copyBatch()
	}
	if err != nil {
		return err
	}
	return m.dump.End()
}

// copyBatch reads each value together with its flags and lifetime, so the three always belong to one write.
func (m *memcachedReader) copyBatch() error {
	asked := time.Since(m.began)
	if _, err := m.conn.Write(m.requests); err != nil {
		return err
	}
	won := map[string]uint64{}
	for _, key := range m.batch {
		line, err := m.conn.Line()
		if err != nil {
			return err
		}
		item, err := readMetaItem(m.conn, line)
		if err != nil {
			return err
		}
		if item != nil && item.won {
			won[key] = item.cas
		}
		if err := m.add(key, item, asked); err != nil {
			return err
		}
	}
	m.batch, m.requests = m.batch[:0], m.requests[:0]
	for key, cas := range won {
		if err := releaseClaim(m.conn, metaKeyOf(key), cas); err != nil {
			return err
		}
	}
	return nil
}

// copyInBinary is for a key that no text command can name. The binary protocol gives
// no lifetime, so that of the listing is used, unless the item has been written since.
func (m *memcachedReader) copyInBinary(k crawledKey) error {
	item, err := m.binary.get(k.key)
	if err != nil || item != nil && item.cas != k.cas {
		m.skipped.Unreadable++
		return nil
	}
	if item != nil && k.expiry != noExpiry {
		item.ttl = max(k.expiry-m.sourceTime.Unix(), 0)
	}
	return m.add(k.key, item, 0)
}

// add takes an item, or nil for a miss. Its lifetime counts from so long after m.began.
func (m *memcachedReader) add(key string, item *metaItem, asked time.Duration) error {
	switch {
	case item == nil || item.stale,
		item.claimed && len(item.value) == 0,                                // It only holds the key while a client loads the value.
		item.ttl != noExpiry && (item.ttl <= 0 || item.ttl > math.MaxInt32): // It expired while memcached replied.
		m.skipped.Gone++
		return nil
	case item.flags > math.MaxUint32:
		m.skipped.Unreadable++
		return nil
	}
	expiry := engine.Never
	if item.ttl != noExpiry {
		expiry = engine.Time(min(m.targetTime.Add(asked).Unix()+item.ttl, int64(engine.Sticky-1)))
	}
	// A memcached with -C has no CAS values, and clients take 0 to mean that there is none.
	return m.dump.Add(&engine.Item{Key: []byte(key), Flags: uint32(item.flags), Expiry: expiry, CAS: cmp.Or(item.cas, 1)}, item.value)
}
