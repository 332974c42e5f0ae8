package ctl

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

const (
	// maxValueBytes is the highest -I of either server.
	maxValueBytes = 1 << 30
	// memcachedKeyBytes is the longest key word that memcached takes, even in base64.
	memcachedKeyBytes = 250
	// noExpiry is the lifetime with which a meta command reports an item that never expires.
	noExpiry = -1
)

// metaKey is a key as a meta command names it. No byte of the key can end the word or the line.
type metaKey struct {
	word string
	// flag is " b" if the word is in base64.
	flag string
}

// metaKeyOf needs a key that is not empty.
func metaKeyOf(key string) metaKey {
	// Base64 makes a key longer, so a long one goes as it is if that is safe.
	tooLong := base64.StdEncoding.EncodedLen(len(key)) > memcachedKeyBytes
	if keytext.Plain([]byte(key)) || tooLong && !strings.ContainsAny(key, " \r\n\x00") {
		return metaKey{word: key}
	}
	return metaKey{base64.StdEncoding.EncodeToString([]byte(key)), " b"}
}

// hasTextName reports whether memcached's text protocol can name a key.
func hasTextName(key string) bool { return len(metaKeyOf(key).word) <= memcachedKeyBytes }

func (k metaKey) String() string { return k.word + k.flag }

// The flags of an mg. With u, it does not count as a use of the item.
const (
	getAll = "v f t c u"
	getCAS = "c u"
)

// metaItem is a hit of an mg.
type metaItem struct {
	value      []byte
	flags, cas uint64
	// ttl is in seconds, or noExpiry.
	ttl int64
	// A stale item has been invalidated. Claimed says that another client is to refill the item, and won that we are.
	stale, claimed, won bool
}

// readMetaItem reads the rest of the reply to an mg. It returns nil for a miss.
func readMetaItem(c *textconn.Conn, line string) (*metaItem, error) {
	words := strings.Fields(line)
	if len(words) > 0 && words[0] == "EN" {
		return nil, nil
	}
	var length uint64
	var err error
	hasValue := len(words) >= 2 && words[0] == "VA"
	if hasValue {
		words = words[1:]
		length, err = strconv.ParseUint(words[0], 10, 32)
	} else if len(words) == 0 || words[0] != "HD" {
		return nil, &textconn.ReplyError{Reply: line}
	}
	item := &metaItem{ttl: noExpiry}
	for _, word := range words[1:] {
		if err != nil {
			break
		}
		switch word[0] {
		case 'f':
			item.flags, err = strconv.ParseUint(word[1:], 10, 64)
		case 'c':
			item.cas, err = strconv.ParseUint(word[1:], 10, 64)
		case 't':
			item.ttl, err = strconv.ParseInt(word[1:], 10, 64)
		case 'X':
			item.stale = true
		case 'Z':
			item.claimed = true
		case 'W':
			item.won = true
		}
	}
	if err != nil || length > maxValueBytes {
		return nil, &textconn.ReplyError{Reply: line}
	}
	if !hasValue {
		return item, nil
	}
	data, err := readBytes(c, int(length)+len("\r\n"))
	if err != nil {
		return nil, err
	}
	var ended bool
	if item.value, ended = bytes.CutSuffix(data, []byte("\r\n")); !ended {
		return nil, errors.New("a value is longer than the server said")
	}
	return item, nil
}

// getEach sends an mg for each key at once, and visits the items, or nil for a miss.
// The requests must fit in the socket's buffers, since no reply is read until all are sent.
func getEach(c *textconn.Conn, keys []crawledKey, flags string, visit func(crawledKey, *metaItem) error) error {
	var requests []byte
	for _, k := range keys {
		requests = fmt.Appendf(requests, "mg %s %s\r\n", metaKeyOf(k.key), flags)
	}
	if _, err := c.Write(requests); err != nil {
		return err
	}
	won := map[string]uint64{}
	for _, k := range keys {
		line, err := c.Line()
		if err != nil {
			return err
		}
		item, err := readMetaItem(c, line)
		if err != nil {
			return err
		}
		if item != nil && item.won {
			won[k.key] = item.cas
		}
		if err := visit(k, item); err != nil {
			return err
		}
	}
	for key, cas := range won {
		if err := releaseClaim(c, metaKeyOf(key), cas); err != nil {
			return err
		}
	}
	return nil
}

// readBytes takes memory for a long value only as the value arrives.
func readBytes(r io.Reader, n int) (data []byte, err error) {
	const allocatedAtOnce = 1 << 20
	if n <= allocatedAtOnce {
		data = make([]byte, n)
		_, err = io.ReadFull(r, data)
	} else if data, err = io.ReadAll(io.LimitReader(r, int64(n))); err == nil && len(data) < n {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("reading a value: %w", err)
	}
	return data, nil
}

// releaseClaim undoes the one effect of an mg. The first reader of a stale item is
// chosen to refill it, and no client would while we held that claim. Invalidating the item
// again frees the claim. A refusal means that the item has changed, or that we may not write.
func releaseClaim(c *textconn.Conn, key metaKey, cas uint64) error {
	// The Go client tells an invalidated item by its CAS value, so E keeps that. memcached has E from 1.6.27 on.
	reply, err := c.Exchange(fmt.Sprintf("md %s I C%d E%[2]d", key, cas))
	if strings.HasPrefix(reply, "CLIENT_ERROR") {
		_, err = c.Exchange(fmt.Sprintf("md %s I C%d", key, cas))
	}
	return err
}
