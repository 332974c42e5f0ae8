package ctl

import (
	"bufio"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/quiver-cache/quiver/internal/textconn"
)

// keyList holds any number of a memcached's keys, in a file that has no name.
// Its lines are written like those of a metadump. All keys are added before any is read.
type keyList struct {
	file   *os.File
	writer *bufio.Writer
	count  uint64
}

// crawledKey is what is known of an item without its value.
type crawledKey struct {
	key string
	// expiry is a Unix time on memcached's clock, or noExpiry.
	expiry int64
	cas    uint64
	// sum is the CRC-32 of the value, once that has been read.
	sum uint32
}

func newKeyList() (*keyList, error) {
	file, err := os.CreateTemp("", "quiverctl")
	if err != nil && os.Getenv("TMPDIR") == "" { // The container image has no /tmp.
		file, err = os.CreateTemp("/dev/shm", "quiverctl")
	}
	if err != nil {
		return nil, needsRoom(err)
	}
	_ = os.Remove(file.Name()) // Keys may be secret, so they must not outlive a kill.
	return &keyList{file: file, writer: bufio.NewWriter(file)}, nil
}

func needsRoom(err error) error {
	return fmt.Errorf("%w; set TMPDIR to a directory with room for the keys", err)
}

func (l *keyList) close() { _ = l.file.Close() }

func (l *keyList) add(k crawledKey) error {
	l.count++
	if _, err := fmt.Fprintf(l.writer, "key=%s exp=%d cas=%d sum=%d\n", url.PathEscape(k.key), k.expiry, k.cas, k.sum); err != nil {
		return needsRoom(err)
	}
	return nil
}

// eachBatch gives inText as many keys as can be asked for at once, and inBinary each key that has no text name.
func (l *keyList) eachBatch(inText func([]crawledKey) error, inBinary func(crawledKey) error) error {
	// A server stops reading while its replies are not taken, so a batch's requests must fit in the socket's buffers.
	const batchBytes, commandBytes = 24 << 10, 32
	if err := l.writer.Flush(); err != nil {
		return needsRoom(err)
	}
	if _, err := l.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	var batch []crawledKey
	lines := bufio.NewScanner(l.file)
	for room := batchBytes; lines.Scan(); {
		k, err := parseCrawledKey(lines.Text())
		switch {
		case err != nil:
		case hasTextName(k.key):
			batch, room = append(batch, k), room-len(metaKeyOf(k.key).word)-commandBytes
		default:
			err = inBinary(k)
		}
		if err == nil && room <= 0 {
			err = inText(batch)
			batch, room = batch[:0], batchBytes
		}
		if err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return inText(batch)
}

func parseCrawledKey(line string) (k crawledKey, err error) {
	var sum uint64
	for field := range strings.SplitSeq(line, " ") {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "key":
			k.key, err = url.PathUnescape(value)
		case "exp":
			k.expiry, err = strconv.ParseInt(value, 10, 64)
		case "cas":
			k.cas, err = strconv.ParseUint(value, 10, 64)
		case "sum":
			sum, err = strconv.ParseUint(value, 10, 32)
		}
		if err != nil {
			break
		}
	}
	if err != nil || k.key == "" || len(k.key) > memcachedKeyBytes {
		return k, &textconn.ReplyError{Reply: line}
	}
	k.sum = uint32(sum)
	return k, nil
}
