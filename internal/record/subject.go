package record

// Subject is what a record is about. It lets a stream be split by key without being applied.
type Subject uint8

// The subjects.
const (
	// AboutNothing is a record that is malformed, or of an unknown kind.
	AboutNothing Subject = iota
	// AboutItem begins a whole item or collection.
	AboutItem
	// AboutSameItem continues the record before it.
	AboutSameItem
	// AboutKey is any other record with a key.
	AboutKey
	// AboutPrefix is the flush of a prefix, and AboutAll that of everything.
	AboutPrefix
	AboutAll
	// AboutStream is a control record.
	AboutStream
)

// SubjectOf takes one whole record. The name is its key or prefix, if it has one.
func SubjectOf(record []byte) (subject Subject, name []byte) {
	f := fields{rest: record[HeadBytes:]}
	switch kind := Kind(record[0]); kind {
	case kindItem, kindCollection:
		subject, name = AboutItem, f.key()
	case kindPiece, kindElements:
		subject = AboutSameItem
	case kindRemoved, kindAltered, kindOperated, kindJoined, kindUsed, kindRenewed:
		subject, name = AboutKey, f.key()
	case kindPrefixFlushed:
		subject, name = AboutPrefix, f.prefix()
	case kindFlushed:
		subject = AboutAll
	default:
		if kind >= Header && kind <= Fence {
			subject = AboutStream
		}
	}
	if f.bad {
		return AboutNothing, nil
	}
	return subject, name
}

// ParseControl decodes records that are exactly one control record.
func ParseControl(records []byte) (c Control, ok bool) {
	if len(records) < HeadBytes || Size(records) != len(records) {
		return c, false
	}
	if subject, _ := SubjectOf(records); subject != AboutStream {
		return c, false
	}
	f := fields{rest: records[HeadBytes:]}
	f.control(Kind(records[0]), &c)
	return c, f.done()
}
