package ctl

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/snapshot"
	"github.com/quiver-cache/quiver/internal/textconn"
)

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

// memcachedReader turns a live memcached's items into a dump.
// A goroutine that writes the dump owns it until stop has returned.
type memcachedReader struct {
	conn   *textconn.Conn
	binary binaryReader
	dump   *snapshot.Writer
	// sourceTime and targetTime are what the two clocks showed at began.
	began, sourceTime, targetTime time.Time
	// flushAt, unless Never, is the target's time at which a delayed flush of the source falls due.
	flushAt engine.Time

	pipe *io.PipeReader
	done chan struct{}

	// copied lists what went into the dump.
	copied  *keyList
	skipped Skipped
}

// openMemcached lists the keys, and then reads the items as fast as the stream is read.
func (t Transfer) openMemcached(ctx context.Context, c *textconn.Conn, o *Options, expected uint64, clock func() (time.Time, error)) (stream, error) {
	if err := c.Expect("mn", "MN"); err != nil {
		return stream{}, fmt.Errorf("%s is neither Quiver nor memcached 1.6: %w", c.Addr, err)
	}
	listed, err := t.listKeys(ctx, c, expected)
	if err != nil {
		return stream{}, fmt.Errorf("listing the keys of %s: %w", c.Addr, err)
	}
	m := &memcachedReader{conn: c, began: time.Now(), done: make(chan struct{})}
	if m.sourceTime, err = serverTime(c); err == nil {
		m.targetTime, err = clock()
	}
	if err == nil {
		err = m.findWaitingFlush()
	}
	if err == nil {
		m.copied, err = newKeyList()
	}
	if err != nil {
		listed.close()
		return stream{}, err
	}
	withoutLogin := *o // A memcached that asks for a text login does not speak the binary protocol.
	withoutLogin.User, withoutLogin.Password, withoutLogin.PasswordFile = "", "", ""
	m.binary.dial = func() (*textconn.Conn, error) { return withoutLogin.DialServer(ctx, c.Addr) }

	var w *io.PipeWriter
	m.pipe, w = io.Pipe()
	m.dump = snapshot.NewWriter(w, engine.Time(m.targetTime.Unix()), listed.count)
	go func() {
		defer close(m.done)
		defer listed.close()
		err := listed.eachBatch(m.copyBatch, m.copyInBinary)
		if err == nil {
			err = m.dump.End()
		}
		w.CloseWithError(err)
	}()
	return stream{Reader: m.pipe, name: "the memcached at " + c.Addr, memcached: m}, nil
}

// findWaitingFlush sets flushAt. memcached shows the time of its latest flush_all as the
// setting "oldest", on a clock that is a minute ahead of its uptime.
func (m *memcachedReader) findWaitingFlush() error {
	const clockLeadSeconds = 60
	stats, err := m.conn.Stats()
	if err != nil {
		return fmt.Errorf("%s: %w", m.conn.Addr, err)
	}
	settings, err := m.conn.Stats("settings")
	if err != nil {
		return fmt.Errorf("%s: %w", m.conn.Addr, err)
	}
	if left := int64(settings.Number("oldest") - stats.Number("uptime") - clockLeadSeconds); left > 0 {
		m.flushAt = engine.Time(min(m.targetTime.Unix()+left, int64(engine.Sticky-1)))
	}
	return nil
}

// stop ends the goroutine that writes the dump, and returns its counts.
func (m *memcachedReader) stop() Skipped {
	_ = m.pipe.Close()
	<-m.done
	return m.skipped
}

func (m *memcachedReader) close() {
	m.stop()
	m.copied.close()
	if m.binary.conn != nil {
		m.binary.conn.Close()
	}
}

// copyBatch reads each value together with its flags and lifetime, so the three always belong to one write.
func (m *memcachedReader) copyBatch(keys []crawledKey) error {
	asked := time.Since(m.began)
	return getEach(m.conn, keys, getAll, func(k crawledKey, item *metaItem) error { return m.add(k.key, item, asked) })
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
	if m.flushAt != engine.Never && (expiry == engine.Never || m.flushAt < expiry) {
		expiry = m.flushAt
	}
	if err := m.copied.add(crawledKey{key: key, cas: item.cas, sum: crc32.ChecksumIEEE(item.value)}); err != nil {
		return err
	}
	return m.dump.Add(&engine.Item{Key: []byte(key), Flags: uint32(item.flags), Expiry: expiry, CAS: importedCAS(item.cas)}, item.value)
}

// importedCAS allows for a memcached with -C, which has no CAS values. Clients take 0 to mean that there is none.
func importedCAS(cas uint64) uint64 { return cmp.Or(cas, 1) }
