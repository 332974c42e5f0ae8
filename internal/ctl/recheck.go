package ctl

import (
	"fmt"
	"hash/crc32"

	"github.com/quiver-cache/quiver/internal/textconn"
)

// Rechecked counts the items that changed in a memcached after they had been read.
type Rechecked struct {
	// Changed counts the copies that were removed again.
	Changed uint64 `json:"changed"`
	// Outdated counts those that could not be, because their keys have no text name.
	Outdated uint64 `json:"outdated"`
}

// recheck removes each copy whose original has changed or gone. It must follow the last store.
//
// That closes a race with a client that deletes a key in the source and then in the target.
// Its second delete may have come between our read and our store, and found nothing. Then
// its first came before this check. The target passes on what is for other members.
func (t Transfer) recheck(m *memcachedReader, target *textconn.Conn) (r Rechecked, err error) {
	progress, done := t.bar("checking")
	defer done()
	var checked uint64
	inText := func(keys []crawledKey) error {
		var changed []crawledKey
		err := getEach(m.conn, keys, getCAS, func(k crawledKey, item *metaItem) error {
			if item == nil || item.stale || item.cas != k.cas {
				changed = append(changed, k)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", m.conn.Addr, err)
		}
		removed, err := removeCopies(target, changed)
		if err != nil {
			return fmt.Errorf("%s: %w", target.Addr, err)
		}
		r.Changed, checked = r.Changed+removed, checked+uint64(len(keys))
		progress(checked, m.copied.count)
		return nil
	}
	inBinary := func(k crawledKey) error {
		item, err := m.binary.get(k.key)
		if item == nil || item.cas != k.cas {
			r.Outdated++
		}
		return err
	}
	err = m.copied.eachBatch(inText, inBinary)
	return r, err
}

// removeCopies spares what clients have written. It compares the value too, since a client's
// item from before the restore may have the source's CAS value by chance.
func removeCopies(target *textconn.Conn, keys []crawledKey) (removed uint64, err error) {
	var requests []byte
	var sent int
	err = getEach(target, keys, getAll, func(k crawledKey, item *metaItem) error {
		// A server with -C shows no CAS values, and there the value alone decides.
		if item != nil && (item.cas == 0 || item.cas == importedCAS(k.cas)) && crc32.ChecksumIEEE(item.value) == k.sum {
			requests, sent = fmt.Appendf(requests, "md %s", metaKeyOf(k.key)), sent+1
			if item.cas != 0 {
				requests = fmt.Appendf(requests, " C%d", item.cas)
			}
			requests = append(requests, "\r\n"...)
		}
		return nil
	})
	if err == nil {
		_, err = target.Write(requests)
	}
	for ; sent > 0 && err == nil; sent-- {
		var reply string
		switch reply, err = target.Line(); {
		case reply == "HD":
			removed++
		case err == nil && reply != "NF" && reply != "EX":
			err = &textconn.ReplyError{Reply: reply}
		}
	}
	return removed, err
}
