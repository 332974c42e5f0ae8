//go:build integration

package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// outcome is what the writer knows of a write.
type outcome string

const (
	pending      outcome = "pending"
	acknowledged outcome = "acknowledged"
	// A refused write must never have an effect.
	refused outcome = "refused"
	// A write that is in doubt may run once, at any later time.
	inDoubt outcome = "in doubt"
)

type ringWrite struct {
	outcome outcome
	// seenBy, unless 0, is the last version that had been sent when this one was first read.
	seenBy int
	// entry and at are for the message of a failure.
	entry int
	at    time.Time
}

// ringKey has one writer, which goes on after a failure: an old copy shows only if
// the key is written while that copy is away. Its writes are numbered from 1, and a
// value tells which of them made it. A register has the number of one, and is
// deleted at every fourth. A list has an element for each, and a counter a digit in base 4.
type ringKey struct {
	name string
	kind kind
	// padding follows a register's number.
	padding string

	mu     sync.Mutex
	writes []ringWrite
	// acked is the latest version that has been acknowledged.
	acked int
}

// maxRingVersions is how many digits a counter has room for.
const maxRingVersions = 31

func (k *ringKey) deletes(version int) bool { return k.kind == register && version%4 == 0 }

// begin returns the next version and the command that makes it.
func (k *ringKey) begin(entry int) (version int, command string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.writes = append(k.writes, ringWrite{outcome: pending, entry: entry, at: time.Now()})
	version = len(k.writes)
	value := strconv.Itoa(version) + k.padding
	switch {
	case k.deletes(version):
		return version, "delete " + k.name
	case k.kind == list:
		return version, fmt.Sprintf("lop insert %s -1 %d create 0 0 0\r\n%s", k.name, len(value), value)
	case k.kind == counter && version > 1:
		return version, fmt.Sprintf("incr %s %d", k.name, uint64(1)<<(2*(version-1)))
	}
	return version, fmt.Sprintf("set %s 0 0 %d\r\n%s", k.name, len(value), value)
}

func (k *ringKey) end(version int, o outcome) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.writes[version-1].outcome = o
	if o == acknowledged {
		k.acked = version
	}
}

func (k *ringKey) latest() (acked, sent int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.acked, len(k.writes)
}

// versions returns the writes that made a value, or a list's elements.
func (k *ringKey) versions(values ...string) (versions []int, err error) {
	for _, value := range values {
		digits, padded := strings.CutSuffix(value, k.padding)
		number, err := strconv.ParseUint(digits, 10, 64)
		if err != nil || !padded {
			return nil, fmt.Errorf("%s has the value %.80q, which nobody wrote", k.name, value)
		}
		if k.kind != counter {
			versions = append(versions, int(number))
			continue
		}
		for version := 1; number > 0; version, number = version+1, number/4 {
			versions = append(versions, slices.Repeat([]int{version}, int(number%4))...)
		}
	}
	return versions, nil
}

// check judges a read that found the versions, or none for a miss. It began after acked
// was acknowledged, and ended before any later than sent was. Unless lossless, the key may
// have been lost at any time, and begun again by a later write.
func (k *ringKey) check(found []int, acked, sent int, lossless bool) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	fault := k.findFault(found, acked, sent)
	if fault == "" && lossless {
		fault = k.findLoss(found, acked, sent)
	}
	if fault == "" {
		return nil
	}
	var story strings.Builder
	for i, w := range k.writes {
		if version := i + 1; version > acked-4 || slices.Contains(found, version) || slices.Contains(found, i) {
			fmt.Fprintf(&story, "\n\t%d was sent to node %d at %s, and is %s", version, w.entry, w.at.Format(clock), w.outcome)
		}
	}
	return fmt.Errorf("%s %s: it has %v, after %d was acknowledged%s", k.name, fault, found, acked, &story)
}

func (k *ringKey) findFault(found []int, acked, sent int) string {
	// The value was there by the time of version since, so it has every write that came after.
	since, previous := sent, 0
	for i, version := range found {
		if version < 1 || version > sent || k.deletes(version) {
			return "has a write that was not sent"
		}
		switch w := &k.writes[version-1]; {
		case slices.Contains(found[:i], version):
			return "has a write that ran twice"
		case w.outcome == refused:
			return "has a write that was refused"
		case w.outcome != acknowledged:
			if w.seenBy == 0 {
				w.seenBy = len(k.writes)
			}
			since = min(since, w.seenBy)
		case version < previous:
			return "has writes out of order"
		default:
			since, previous = min(since, version), version
		}
	}
	for version := since + 1; version <= acked; version++ {
		if k.writes[version-1].outcome == acknowledged && !slices.Contains(found, version) {
			return "is stale"
		}
	}
	return ""
}

// findLoss is for a key whose writes have never failed.
func (k *ringKey) findLoss(found []int, acked, sent int) string {
	switch {
	case acked == 0, len(found) > 0 && (k.kind == register || found[0] == 1):
		return ""
	case k.kind == register && (acked+3)/4*4 <= sent: // A delete is among them.
		return ""
	}
	return "has been lost"
}

func TestTheRingsCheckFindsEachFault(t *testing.T) {
	const a, r, d = acknowledged, refused, inDoubt
	for _, c := range []struct {
		kind     kind
		outcomes []outcome
		value    string
		lossless bool
		want     string
	}{
		{register, []outcome{a, a}, "2", true, ""},
		{register, []outcome{a, a}, "1", false, "stale"},
		{register, []outcome{a, a, a, a}, "3", false, "stale"},
		{register, []outcome{a, a, a, a}, "", true, ""},
		{register, []outcome{a, a, a}, "", true, "lost"},
		{register, []outcome{a, a, a}, "", false, ""},
		{register, []outcome{a, d}, "1", false, ""},
		{register, []outcome{d, a}, "1", false, ""},
		{register, []outcome{a, r}, "2", false, "refused"},
		{register, []outcome{a}, "2", false, "not sent"},
		{counter, []outcome{a, a, d}, "21", false, ""},
		{counter, []outcome{a, a, d}, "37", false, "twice"},
		{counter, []outcome{a, a, a}, "17", false, "stale"},
		{list, []outcome{a, d, a}, "1 3 2", false, ""},
		{list, []outcome{a, d, a}, "1 2 3 2", false, "twice"},
		{list, []outcome{a, a, a}, "1 3 2", false, "order"},
		{list, []outcome{a, a, a}, "2 3", false, ""},
		{list, []outcome{a, a, a}, "2 3", true, "lost"},
	} {
		k := &ringKey{name: "k", kind: c.kind}
		for _, o := range c.outcomes {
			version, _ := k.begin(0)
			k.end(version, o)
		}
		found, err := k.versions(strings.Fields(c.value)...)
		if err == nil {
			err = k.check(found, k.acked, len(k.writes), c.lossless)
		}
		if first, _, _ := strings.Cut(fmt.Sprint(err), ":"); (err == nil) != (c.want == "") || !strings.Contains(first, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
