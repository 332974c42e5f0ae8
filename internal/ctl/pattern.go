package ctl

import (
	"regexp"
	"strings"
)

const (
	// separators end the segments of a key, and joiners the words of a segment.
	separators = ":/.|=?&;@# "
	joiners    = "-_+,"
	// maxSegments bounds the depth of the grouping. The rest of a key becomes one star.
	maxSegments = 16

	// Names, such as those of users, cannot be told from fixed words by their spelling.
	// A segment is a name if it is one of at least manyNames that are all rare in its
	// place. Rare is fewer than rareKeys keys, and a small share of both keys and memory.
	manyNames = 20
	rareKeys  = 50
)

// sampledKey is an item on its way into a group.
type sampledKey struct {
	// rest is the part of the key that is not yet in the pattern.
	rest             string
	bytes, ttl, idle int64
}

// groupKeys visits each pattern with its keys. It uses up their rest.
func groupKeys(keys []*sampledKey, pattern string, depth int, visit func(pattern string, keys []*sampledKey)) {
	if depth == maxSegments {
		visit(pattern+"*", keys)
		return
	}
	byShape := map[string][]*sampledKey{}
	for _, key := range keys {
		text, separator := firstSegment(key.rest)
		shape := collapseIDs(text) + separator
		byShape[shape] = append(byShape[shape], key)
	}
	mergeNames(byShape, keys)
	for shape, group := range byShape {
		name := pattern + spell(shape, group)
		if _, separator := firstSegment(shape); separator == "" {
			visit(name, group)
			continue
		}
		for _, key := range group {
			key.rest = key.rest[strings.IndexAny(key.rest, separators)+1:]
		}
		groupKeys(group, name, depth+1, visit)
	}
}

// firstSegment returns no separator for a key's last segment.
func firstSegment(key string) (text, separator string) {
	if i := strings.IndexAny(key, separators); i >= 0 {
		return key[:i], key[i : i+1]
	}
	return key, ""
}

var uuid = regexp.MustCompile(`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)

// collapseIDs puts one star in place of all from a segment's first id to its last.
func collapseIDs(segment string) string {
	if strings.Count(segment, "-") >= 4 { // A part of a UUID may look like a word.
		segment = uuid.ReplaceAllLiteralString(segment, "0")
	}
	first, last := -1, 0
	for start := 0; start < len(segment); {
		length := strings.IndexAny(segment[start:], joiners)
		if length < 0 {
			length = len(segment) - start
		}
		if stem, isID := splitID(segment[start : start+length]); isID {
			if first < 0 {
				first = start + len(stem)
			}
			last = start + length
		}
		start += length + 1
	}
	if first < 0 {
		return segment
	}
	before, after := segment[:first], segment[last:]
	if strings.Trim(before, joiners) == "" { // A token may begin or end with a joiner.
		before = ""
	}
	if strings.Trim(after, joiners) == "" {
		after = ""
	}
	return before + "*" + after
}

// splitID reports whether a word is a number, a hash or a token, or ends in a number as user42 does.
// Then it returns what comes before that. Words such as v2 and i18n are no ids.
func splitID(word string) (stem string, isID bool) {
	const digits, shortestHash, longestWord = "0123456789", 8, 23
	stem = strings.TrimRight(word, digits)
	isHex := strings.Trim(word, digits+"abcdefABCDEF") == ""
	switch {
	case word != "" && stem == "", len(word) > longestWord:
		return "", true
	case len(word) >= shortestHash && (isHex || strings.ContainsAny(stem, digits)):
		return "", true
	}
	return stem, len(word)-len(stem) >= 2 && !strings.ContainsAny(stem, digits)
}

// mergeNames moves the keys of rare shapes under a star, if there are many such shapes.
func mergeNames(byShape map[string][]*sampledKey, all []*sampledKey) {
	var rare []string
	allBytes := bytesOf(all)
	for shape, keys := range byShape {
		if len(keys) < rareKeys && len(keys)*manyNames <= len(all) && (len(keys) == 1 || bytesOf(keys)*manyNames <= allBytes) {
			rare = append(rare, shape)
		}
	}
	if len(rare) < manyNames {
		return
	}
	for _, shape := range rare {
		_, separator := firstSegment(shape)
		if star := "*" + separator; shape != star {
			byShape[star] = append(byShape[star], byShape[shape]...)
			delete(byShape, shape)
		}
	}
}

// spell puts back what a star hides needlessly: a short number that all the keys have,
// such as Django's version, or a word with which all their ids begin.
func spell(shape string, keys []*sampledKey) string {
	const shortNumber, enoughKeys = 3, 8
	text, separator := firstSegment(shape)
	if text != "*" || len(keys) < enoughKeys {
		return shape
	}
	common, _ := firstSegment(keys[0].rest)
	same := true
	for _, key := range keys {
		own, _ := firstSegment(key.rest)
		same = same && own == common
		for !strings.HasPrefix(own, common) {
			common = common[:len(common)-1]
		}
	}
	if same && len(common) <= shortNumber {
		return common + separator
	}
	word := common[:len(common)-len(strings.TrimLeft(common, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-"))]
	if strings.Trim(word, "abcdefABCDEF") == "" { // It is the start of one hash.
		return shape
	}
	return word + shape
}

func bytesOf(keys []*sampledKey) (sum int64) {
	for _, key := range keys {
		sum += key.bytes
	}
	return sum
}
