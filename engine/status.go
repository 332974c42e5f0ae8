package engine

// Status is the outcome of an operation.
type Status uint8

// The outcomes. Those from Unreadable on arise only from collections.
const (
	OK Status = iota
	NotFound
	Exists
	NotStored
	TooLarge
	NoMemory
	NonNumeric
	TypeMismatch
	BadPrefix
	BadValue
	// OnFlash says that the operation needs a value which is not in memory; see flash.go.
	OnFlash
	Unreadable
	NoElement
	ElementExists
	Overflowed
	OutOfRange
	BkeyMismatch
	EflagMismatch
)

var statusNames = [...]string{
	"OK", "NotFound", "Exists", "NotStored", "TooLarge", "NoMemory", "NonNumeric", "TypeMismatch", "BadPrefix",
	"BadValue", "OnFlash", "Unreadable", "NoElement", "ElementExists", "Overflowed", "OutOfRange", "BkeyMismatch", "EflagMismatch",
}

func (s Status) String() string { return statusNames[s] }
