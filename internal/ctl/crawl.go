package ctl

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/textconn"
)

var errCrawlerBusy = errors.New("its LRU crawler is busy")

// keyList is a memcached's listing of its keys, in a file that has no name.
//
// The whole listing is read before any value. While its reader lags, memcached cannot
// grow its hash table or sweep expired items, and the target may be slow to take values.
type keyList struct {
	file  *os.File
	count uint64
}

// crawledKey is a line of the listing.
type crawledKey struct {
	key string
	// expiry is a Unix time on memcached's clock, or noExpiry.
	expiry int64
	cas    uint64
}

// listKeys waits for its turn, since memcached has one crawler for all listings and its own sweeps.
// The caller must close the file.
func (t Transfer) listKeys(ctx context.Context, c *textconn.Conn) (*keyList, error) {
	for deadline := time.Now().Add(t.CrawlerWait); ; {
		file, err := namelessFile()
		if err != nil {
			return nil, needsRoom(err)
		}
		list := &keyList{file: file}
		progress, done := t.bar("listing")
		err = list.fill(c, progress)
		done()
		if err == nil {
			return list, nil
		}
		_ = file.Close()
		if !errors.Is(err, errCrawlerBusy) {
			return nil, err
		}
		if time.Now().After(deadline) || !sleep(ctx, pollInterval) {
			return nil, fmt.Errorf("%w, and was for all of --wait %v", err, t.CrawlerWait)
		}
	}
}

// namelessFile leaves nothing behind after a kill, since keys may be secret.
func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "quiverctl")
	if err != nil && os.Getenv("TMPDIR") == "" { // The container image has no /tmp.
		file, err = os.CreateTemp("/dev/shm", "quiverctl")
	}
	if err == nil {
		_ = os.Remove(file.Name())
	}
	return file, err
}

func needsRoom(err error) error {
	return fmt.Errorf("%w; set TMPDIR to a directory with room for the keys", err)
}

// fill walks the hash table. A walk of the LRU lists would miss the items that clients move meanwhile.
func (l *keyList) fill(c *textconn.Conn, progress func(items, of uint64)) error {
	w := bufio.NewWriter(l.file)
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
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "key=%s exp=%d cas=%d\n", url.PathEscape(k.key), k.expiry, k.cas); err != nil {
			return needsRoom(err)
		}
		l.count++
		progress(l.count, 0)
	}
	if err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return needsRoom(err)
	}
	return nil
}

// each visits the keys in order, until visit fails.
func (l *keyList) each(visit func(crawledKey) error) error {
	if _, err := l.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	lines := bufio.NewScanner(l.file)
	for lines.Scan() {
		k, err := parseCrawledKey(lines.Text())
		if err == nil {
			err = visit(k)
		}
		if err != nil {
			return err
		}
	}
	return lines.Err()
}

func parseCrawledKey(line string) (k crawledKey, err error) {
	for field := range strings.SplitSeq(line, " ") {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "key":
			k.key, err = url.PathUnescape(value)
		case "exp":
			k.expiry, err = strconv.ParseInt(value, 10, 64)
		case "cas":
			k.cas, err = strconv.ParseUint(value, 10, 64)
		}
		if err != nil {
			break
		}
	}
	if err != nil || k.key == "" || len(k.key) > memcachedKeyBytes {
		return k, &textconn.ReplyError{Reply: line}
	}
	return k, nil
}
