//go:build integration

package faults

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// kind is how a key is written. Each goes through the versions 1, 2, 3 and so on.
type kind int

const (
	// A register is set to its version, and deleted at every fourth.
	register kind = iota
	counter
	// A log is appended to, and a list inserted into. Their length is their version.
	log
	list
	kinds
)

// lastVersion keeps logs and lists short.
const lastVersion = 200

// key has one writer, which gives it up after a write whose outcome is unknown. So a
// read must find a version from the last that was acknowledged when the read
// began, up to the last that had been sent when it ended.
type key struct {
	name        string
	kind        kind
	acked, sent atomic.Int64
	// filledAt is how much filler had been sent before the last acknowledged write.
	filledAt atomic.Int64
}

// write returns the command that makes a version, and the reply that acknowledges it.
func (k *key) write(version int64) (command, ack string) {
	number := strconv.FormatInt(version, 10)
	switch {
	case k.absentAt(version):
		return "delete " + k.name, "DELETED"
	case k.kind == register || version == 1 && k.kind != list:
		return fmt.Sprintf("set %s 0 0 %d\r\n%s", k.name, len(number), number), "STORED"
	case k.kind == counter:
		return "incr " + k.name + " 1", number
	case k.kind == log:
		return "append " + k.name + " 0 0 1\r\nx", "STORED"
	case version == 1:
		return "lop insert " + k.name + " -1 1 create 0 0 0\r\nx", "CREATED_STORED"
	default:
		return "lop insert " + k.name + " -1 1\r\nx", "STORED"
	}
}

func (k *key) absentAt(version int64) bool {
	return version == 0 || k.kind == register && version%4 == 0
}

// read returns the command that reads the key.
func (k *key) read() string {
	if k.kind == list {
		return "getattr " + k.name + " count"
	}
	return "mg " + k.name + " v"
}

// parse returns the version that the two lines of a hit show.
func (k *key) parse(first, second string) (int64, error) {
	switch k.kind {
	case list:
		return strconv.ParseInt(strings.TrimPrefix(first, "ATTR count="), 10, 64)
	case log:
		return int64(len(second)), nil
	default:
		return strconv.ParseInt(second, 10, 64)
	}
}

// history is what the clients know together.
type history struct {
	// filled counts the bytes that have been sent to keep the cache full.
	filled atomic.Int64

	writes, doubts, reads, refusedReads atomic.Int64

	mu   sync.Mutex
	keys []*key
	// lastAck is when a write was last acknowledged, and longestGap the longest time between two.
	lastAck    time.Time
	longestGap time.Duration
}

func (h *history) newKey() *key {
	h.mu.Lock()
	defer h.mu.Unlock()
	k := &key{name: "k:" + strconv.Itoa(len(h.keys)), kind: kind(len(h.keys)) % kinds}
	h.keys = append(h.keys, k)
	return k
}

// latest returns the keys that were made last, up to so many.
func (h *history) latest(count int) []*key {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.keys[max(len(h.keys)-count, 0):]
}

func (h *history) noteAck() {
	h.writes.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if !h.lastAck.IsZero() {
		h.longestGap = max(h.longestGap, now.Sub(h.lastAck))
	}
	h.lastAck = now
}

func (h *history) takeLongestGap() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	gap := h.longestGap
	h.longestGap = 0
	return gap
}

// checkMiss judges a miss by a request that began when the key had this version
// acknowledged, and had last been written after so much filler.
func (h *history) checkMiss(k *key, acked, filledAt int64) error {
	// The other writes take the rest of the 40% that a recent item is kept for.
	if h.filled.Load()-filledAt > cacheMiB<<20/4 {
		return nil
	}
	for version := acked; version <= k.sent.Load(); version++ {
		if k.absentAt(version) {
			return nil
		}
	}
	return fmt.Errorf("%s is gone, though version %d was acknowledged", k.name, acked)
}

func (k *key) checkHit(found, acked int64) error {
	if sent := k.sent.Load(); found < acked || found > sent || k.absentAt(found) {
		return fmt.Errorf("%s has version %d, though %d was acknowledged and %d was the last to be sent", k.name, found, acked, sent)
	}
	return nil
}
