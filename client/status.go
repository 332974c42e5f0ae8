package client

import (
	"errors"
	"math"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// A replyKind says which lines mean success for a command. A success of another
// kind is another command's reply, and breaks the connection.
type replyKind uint8

const (
	replyBlock replyKind = iota // More than a status; the command has its own parser.
	replyStored
	replyCreated
	replyUpdated
	replyDeleted
	replyTouched
	replyOK
	replyExist
	replyNumber
	replyCount
	replyPosition
	replyVersion
	replyMeta
)

var successes = map[string]replyKind{
	"STORED": replyStored, "CREATED_STORED": replyStored, "REPLACED": replyStored,
	"DELETED": replyDeleted, "DELETED_DROPPED": replyDeleted,
	"CREATED": replyCreated, "UPDATED": replyUpdated, "TOUCHED": replyTouched, "OK": replyOK,
	"EXIST": replyExist, "NOT_EXIST": replyExist, "HD": replyMeta,
}

var failures = map[string]error{
	"NOT_FOUND":         ErrNotFound,
	"NOT_STORED":        ErrNotStored,
	"EXISTS":            ErrExists,
	"NOT_FOUND_ELEMENT": ErrElementNotFound,
	"ELEMENT_EXISTS":    ErrElementExists,
	"NOTHING_TO_UPDATE": ErrNothingToUpdate,
	"TYPE_MISMATCH":     ErrTypeMismatch,
	"BKEY_MISMATCH":     ErrBKeyMismatch,
	"EFLAG_MISMATCH":    ErrEFlagMismatch,
	"OVERFLOWED":        ErrOverflowed,
	"OUT_OF_RANGE":      ErrOutOfRange,
	"UNREADABLE":        ErrUnreadable,
	"NOT_SUPPORTED":     ErrNotSupported,
	"NF":                ErrNotFound,
	"EN":                ErrNotFound,
	"EX":                ErrExists,
}

func (c *command) parseStatus(in *reader) (uint64, error) { return in.status(in.line(), c.success) }

// status reads a one-line reply, and returns the number it holds, if any. EXIST is 1.
func (r *reader) status(line []byte, want replyKind) (uint64, error) {
	if kind, ok := successes[string(line)]; ok && kind == want {
		if string(line) == "EXIST" {
			return 1, nil
		}
		return 0, nil
	}
	if want == replyNumber && len(line) > 0 && line[0] >= '0' && line[0] <= '9' {
		return r.number(line, math.MaxUint64), r.err
	}
	if n, ok := after(line, "COUNT="); ok && want == replyCount {
		return r.number(n, math.MaxInt32), r.err
	}
	if n, ok := after(line, "POSITION="); ok && want == replyPosition {
		return r.number(n, math.MaxInt32), r.err
	}
	if _, ok := after(line, "VERSION "); ok && want == replyVersion {
		return 0, nil
	}
	return 0, r.failure(line)
}

// failure turns a line that is not a success into an error. It is never nil: an
// unknown line breaks the stream.
func (r *reader) failure(line []byte) error {
	if r.err != nil {
		return r.err
	}
	if err, ok := failures[string(line)]; ok {
		return err
	}
	switch w := words(line); string(w.next()) {
	case "ERROR", "CLIENT_ERROR", "SERVER_ERROR", "SERVER_ERROR:", "ATTR_ERROR":
		return &ServerError{Reply: string(line)}
	case "SWITCHOVER", "REPL_SLAVE":
		return &refusal{successor: string(w.next())}
	case "NOT_MY_KEY":
		moved := ring.Span{Start: r.flags(w.next()), End: r.flags(w.next())}
		if r.err == nil {
			return &redirect{moved: moved, owner: string(w.next())}
		}
	}
	r.malformed("an unexpected line", line)
	return r.err
}

// interruption handles a line that has no place within a reply. A member that
// loses its lease midway may say so there. Either way the stream is broken.
func (r *reader) interruption(line []byte) error {
	if _, ok := after(line, "SERVER_ERROR "); ok {
		r.fail(errors.New("the server broke off a reply"))
		return &ServerError{Reply: string(line)}
	}
	r.malformed("an unexpected line", line)
	return r.err
}

// entryFailure is failure for one entry of a longer reply, where a refusal or an
// error line, which speak for a whole command, cannot stand.
func (r *reader) entryFailure(status []byte) error {
	err := r.failure(status)
	switch err.(type) { //nolint:errorlint // reader.failure returns unwrapped errors.
	case *refusal, *ServerError:
		r.malformed("an unexpected status", status)
		return r.err
	}
	return err
}
