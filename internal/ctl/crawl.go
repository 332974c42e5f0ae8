package ctl

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/textconn"
)

var errCrawlerBusy = errors.New("its LRU crawler is busy")

// listKeys waits for its turn, since memcached has one crawler for all listings and its own sweeps.
//
// The whole listing is read before any value. While its reader lags, memcached cannot
// grow its hash table or sweep expired items, and the target may be slow to take values.
func (t Transfer) listKeys(ctx context.Context, c *textconn.Conn, expected uint64) (*keyList, error) {
	for deadline := time.Now().Add(t.CrawlerWait); ; {
		list, err := newKeyList()
		if err != nil {
			return nil, err
		}
		progress, done := t.bar("listing")
		err = crawl(c, list, func() { progress(list.count, expected) })
		done()
		if err == nil {
			return list, nil
		}
		list.close()
		if !errors.Is(err, errCrawlerBusy) {
			return nil, err
		}
		if time.Now().After(deadline) || !sleep(ctx, pollInterval) {
			return nil, fmt.Errorf("%w, and was for all of --wait %v", err, t.CrawlerWait)
		}
	}
}

// crawl walks the hash table. A walk of the LRU lists would miss the items that clients move meanwhile.
func crawl(c *textconn.Conn, list *keyList, progress func()) error {
	line, err := c.Exchange("lru_crawler metadump hash")
	if line == "OK" { // Only later releases send it.
		line, err = c.Line()
	}
	for ; err == nil && line != "END"; line, err = c.Line() {
		if strings.HasPrefix(line, "BUSY") || strings.HasPrefix(line, "ERROR locked") {
			return errCrawlerBusy
		}
		if !strings.HasPrefix(line, "key=") {
			return fmt.Errorf("%w; listing needs the LRU crawler, and no -X", &textconn.ReplyError{Reply: line})
		}
		k, err := parseCrawledKey(line)
		if err == nil {
			err = list.add(k)
		}
		if err != nil {
			return err
		}
		progress()
	}
	return err
}
