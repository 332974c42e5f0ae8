package engine

// Op is an operation on a collection.
//
// Every operation but OpCreate checks, in order: NotFound; TypeMismatch; for
// reads, Unreadable; then what is listed here. An operation on a b+tree that
// names a bkey of the other kind gives BkeyMismatch; an empty tree checks this
// only for inserts and counters, against the kind of its MaxBkeyRange.
type Op uint8

const (
	// OpCreate makes an empty collection from Attrs, or gives Exists if the key
	// holds an item of any type.
	OpCreate Op = iota

	// OpInsert adds Value: to a list at Index; to a set; to a map under
	// Names[0]; to a b+tree under From, with Eflag. With Create it first makes a
	// missing collection, which does not stay if the insert fails. It gives
	// ElementExists, Overflowed or OutOfRange, or applies the overflow action.
	// A b+tree may become trimmed even when the answer is OutOfRange.
	OpInsert

	// OpUpsert is OpInsert that replaces a present element of a map or b+tree.
	OpUpsert

	// OpUpdate changes a present element of a map or b+tree: its value if there
	// is a Value, and its eflag by Change. It gives NoElement or EflagMismatch.
	OpUpdate

	// OpRemove removes what OpRead would select, or gives NoElement. In a set it
	// removes the member Names[0].
	OpRemove

	// OpRead selects elements, and removes them if Remove is set. From a list,
	// Index to LastIndex. From a set, Count members at random, or all if Count
	// is 0. From a map, Names in that order (each once if removing), or all if
	// there are none. From a b+tree, From to To, then Filter, Offset and Count.
	// Selecting nothing gives NoElement, or OutOfRange if the scan touched the
	// trimmed region.
	OpRead

	// OpExist gives OK or NoElement for the set member Names[0].
	OpExist

	// OpCount counts the elements from From to To that pass Filter.
	OpCount

	// OpIncrement adds Delta to the element From, as [Handle.Increment] does to an
	// item. If the element is missing it gives NoElement or, with HasInitial,
	// inserts Initial with Eflag.
	OpIncrement

	// OpDecrement subtracts likewise.
	OpDecrement

	// OpPosition finds the position of From, in Descending order or not.
	OpPosition

	// OpReadPositions selects positions Index to LastIndex in that order.
	OpReadPositions

	// OpReadAround selects From and up to Count neighbours on each side.
	OpReadAround

	// OpExport selects every element, a list's and a b+tree's in ascending
	// order, and fills the result's Attrs. It works on any type of collection,
	// readable or not, ignores the request's Type and does not count as an
	// access. An empty collection gives OK and no selection.
	OpExport
)

// CollectionRequest is one operation on one collection. Each [Op] names the
// fields that it reads.
type CollectionRequest struct {
	Key  []byte
	Type Type
	Op   Op

	// Create and Attrs describe a new collection: Flags, Expiry, MaxCount,
	// Overflow and Unreadable are read. NewCAS, unless 0, is its CAS value.
	Create bool
	Attrs  Attributes
	NewCAS uint64

	// Index and LastIndex are inclusive; the scan runs backwards if Index is the
	// greater. In a list, negative ones count from the tail.
	Index, LastIndex int64

	// From and To are inclusive and of one kind; the scan runs downwards if From
	// is the greater. A Count of 0 means all.
	From, To      Bkey
	Filter        *Filter
	Offset, Count int

	Names  [][]byte
	Eflag  []byte
	Change EflagChange
	Value  *Draft

	Delta, Initial uint64
	HasInitial     bool

	Descending bool

	// Remove makes OpRead remove what it selects. Drop removes the collection
	// too, if the operation removed its last element.
	Remove, Drop bool

	// GetTrimmed makes an insert into a full b+tree select the element that the
	// overflow action removed.
	GetTrimmed bool
}

// WritesElement reports whether the request stores a value in an element, if it succeeds.
func (r *CollectionRequest) WritesElement() bool {
	return r.Value != nil || r.Op == OpIncrement || r.Op == OpDecrement
}

// NameBytes returns the size of the field, or the bkey and eflag, of the element that the request writes.
func (r *CollectionRequest) NameBytes() int {
	switch r.Type {
	case Map:
		return len(r.Names[0])
	case BTree:
		return len(r.From.Bytes()) + len(r.Eflag)
	default:
		return 0
	}
}

// CollectionResult is what an operation found. The engine sets every field.
type CollectionResult struct {
	// Elements is set only with OK, and only if something was selected.
	Elements Selection

	// Count is the number of elements selected, removed or counted.
	Count int

	// Hash is the key's, as in [Item].
	Hash uint32

	// Visited is about how many elements the operation had to look at.
	Visited int

	// Flags are the collection's, and Size is its number of elements before the
	// operation. Both are set unless the key is missing or of another type.
	Flags uint32
	Size  int

	// Number is a counter's new value.
	Number uint64

	// Position is that of From, for OpPosition and OpReadAround. PositionInReply
	// is its place among the selected elements.
	Position, PositionInReply int

	Created, Replaced, Dropped bool

	// Trimmed says that OpRead touched a b+tree's trimmed region.
	Trimmed bool

	// FromTrimmed and ToTrimmed say that OpRead's From or To lies in that
	// region, whatever was selected, and Edge is then the bkey beside it. They
	// are set with OK, NoElement and OutOfRange, if Offset is below Size.
	FromTrimmed, ToTrimmed bool
	Edge                   Bkey

	// Attrs and CAS are filled by OpExport only.
	Attrs Attributes
	CAS   uint64
}

// Selection is a sequence of elements as they were when it was made.
type Selection interface {
	// Next fills element and reports whether there was one. The element's slices
	// stay valid until Release.
	Next(element *Element) bool

	// PinnedBytes returns about how much of the engine's memory the selection
	// keeps from being reused, whether or not others do too.
	PinnedBytes() int

	// HeapBytes returns the memory that the selection itself takes, outside the
	// engine's limit.
	HeapBytes() int

	// Release gives the selection back.
	Release()
}

// Element is a view of one element of a collection.
type Element struct {
	// Bkey is the Bytes of a b+tree element's [Bkey], and Hex its kind.
	Bkey []byte
	Hex  bool
	// Eflag is empty if a b+tree element has none.
	Eflag []byte
	// Field is a map element's name.
	Field []byte
	Value Value
}

// Limits of the parts of an element.
const (
	MaxFieldBytes = 250
	MaxBkeyBytes  = 31
	MaxEflagBytes = 31
)

// Overflow is what an insert into a full collection does.
type Overflow uint8

// The overflow actions. OverflowDefault stands for the type's own default.
const (
	OverflowDefault Overflow = iota
	OverflowError
	HeadTrim
	TailTrim
	SmallestTrim
	LargestTrim
	SmallestSilentTrim
	LargestSilentTrim
)

// For returns the action in force on a collection of type t, or false if the
// action belongs to another type.
func (o Overflow) For(t Type) (Overflow, bool) {
	switch o {
	case OverflowDefault:
		return [Types]Overflow{List: TailTrim, Set: OverflowError, Map: OverflowError, BTree: SmallestTrim}[t], true
	case OverflowError:
		return o, true
	case HeadTrim, TailTrim:
		return o, t == List
	default:
		return o, t == BTree
	}
}

// DefaultMaxCount is the capacity of a collection whose MaxCount is given as 0.
const DefaultMaxCount = 4000

// Attributes describe an item. Fields that its type lacks are zero.
type Attributes struct {
	Type   Type
	Flags  uint32
	Expiry Time
	Count  int

	// MaxCount is the capacity. When it is set, 0 means DefaultMaxCount, more
	// than Limits.MaxElements is cut to that, and a negative number follows that
	// limit as it grows. When it is read it is the capacity in force, and
	// FollowsLimit tells the last case. Setting it below Count is BadValue.
	MaxCount     int
	FollowsLimit bool

	// Overflow is BadValue if it belongs to another type. Changing it clears Trimmed.
	Overflow Overflow

	Unreadable bool

	// MaxBkeyRange bounds MaxBkey - MinBkey; the zero Bkey means no bound. Setting
	// one that the elements present do not fit, in kind or span, is BadValue.
	MaxBkeyRange Bkey

	// MinBkey and MaxBkey are zero in an empty tree.
	MinBkey, MaxBkey Bkey

	Trimmed bool
}

// AttributeSet names attributes to change.
type AttributeSet uint8

// The attributes that can be changed. AttrTrimmed is applied last, and is meant
// for restoring an exported b+tree.
const (
	AttrExpiry AttributeSet = 1 << iota
	AttrMaxCount
	AttrOverflow
	AttrUnreadable
	AttrMaxBkeyRange
	AttrTrimmed
)
