package engine

// Feed is told of every change to an engine's contents. Applying the changes in
// order to a copy keeps it equal, but for access times, Fetched and Claimed.
type Feed interface {
	// Changed runs under the lock that guards the key, or under all locks for a
	// flush, so changes to one key arrive in order while others may arrive at
	// once. It must be quick, must not call the engine, and keeps nothing of change.
	Changed(change *Change)
}

// ChangeKind says which fields of a [Change] are set, besides Key.
type ChangeKind uint8

const (
	// Stored gives a key-value item whole: Item and Value.
	Stored ChangeKind = iota
	// Removed is any end of an item but a flush: eviction and expiry too.
	Removed
	// Altered sets the attributes Which to Attrs. A touch is one.
	Altered
	// Operated is a Request, with Value in the place of its draft, that may have
	// changed a collection. Run on an equal collection it has the same effect, and
	// leaves Size elements. Item describes the collection, and is marked Created
	// if the request made it. A request that drops a collection is only Removed.
	Operated
	// Exported changes nothing. It places the Request, an OpExport, among the changes.
	Exported
	// Flushed is Engine.Flush, and has no Key.
	Flushed
	// PrefixFlushed is Engine.FlushPrefix of Key, or one prefix of Engine.FlushPrefixes.
	PrefixFlushed
)

// Join is the part of a stored value that is new.
type Join struct {
	// Bytes is its length, and Front says that it begins the value instead of ending it.
	Bytes int
	Front bool
	// PriorCAS is the CAS value of the item that was extended.
	PriorCAS uint64
}

// Change is one entry of a [Feed].
type Change struct {
	Kind ChangeKind
	Key  []byte

	// Item has neither key nor value bytes. Value has those, in pieces.
	Item  Item
	Value [][]byte

	// Joined is set if Stored was an append or a prepend.
	Joined Join

	Request *CollectionRequest
	Size    int

	Attrs Attributes
	Which AttributeSet
}
