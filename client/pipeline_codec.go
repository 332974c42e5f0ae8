package client

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// pipes encodes and parses a pipeline's commands. Every attempt is framed by its
// own list of indices, so nothing here remembers an earlier attempt.
type pipes []*command

var (
	errSkipped    = notExecuted(errors.New("an earlier command of its pipe failed"))
	errUnanswered = outcomeUnknown(errors.New("the server did not account for it"))
)

func (p pipes) batch() batch[uint64] {
	keys := make([]string, len(p))
	for i, cmd := range p {
		keys[i] = cmd.key
	}
	return batch[uint64]{keys: keys, perRequest: MaxPipeline, encode: p.encode, parse: p.parse}
}

func (p pipes) encode(indices []int) (req request) {
	size := 0
	for _, i := range indices {
		size += len(p[i].wire) + len(" pipe")
	}
	req.wire = make([]byte, 0, size)
	for j, i := range indices {
		cmd := p[i]
		req.wire = append(req.wire, cmd.wire[:cmd.lineEnd]...)
		if j < len(indices)-1 {
			req.wire = append(req.wire, " pipe"...)
		}
		req.wire = append(req.wire, cmd.wire[cmd.lineEnd:]...)
		req.needs |= cmd.needs
		req.hasData = req.hasData || cmd.hasData
	}
	if p.needFence(indices) {
		req.wire = append(req.wire, "version\r\n"...)
	}
	return req
}

// needFence reports whether a "version" follows the pipe, to mark the end of its
// replies. While Arcus skips the rest of a failed pipe, a "mop delete" with fields
// makes it stop skipping, and run and answer the commands after that one.
func (p pipes) needFence(indices []int) bool {
	return slices.ContainsFunc(indices[1:], func(i int) bool {
		return p[i].hasData && bytes.HasPrefix(p[i].wire, []byte("mop delete "))
	})
}

// parse reads to the end of the pipe, unless a refusal or a fault ends the connection.
func (p pipes) parse(in *reader, indices []int, answers []answer[uint64]) error {
	line := in.line()
	if len(indices) == 1 {
		value, err := in.status(line, p[indices[0]].success)
		if err == nil && in.err == nil {
			answers[0] = answer[uint64]{value: value, given: true}
		}
		return err
	}
	header, ok := after(line, "RESPONSE ")
	if !ok {
		return parseHeaderless(in, line, answers)
	}
	announced := in.int(header)
	n, aborted, refused := p.parseStatuses(in, indices, answers)
	if refused != nil {
		return refused
	}
	if n != announced {
		in.malformed("a pipe's replies do not match its header", fmt.Appendf(nil, "%d of %d", n, announced))
	}
	if in.err != nil {
		return in.err
	}
	if p.needFence(indices) && !skipToFence(in) {
		return errUnanswered
	}
	return p.accountForRest(indices, answers, n, aborted)
}

// parseHeaderless reads a lone line in place of a pipe's reply. A refusal stands
// for the whole pipe. After anything else, the server is not treating it as one.
func parseHeaderless(in *reader, line []byte, answers []answer[uint64]) error {
	switch cause := in.failure(line).(type) { //nolint:errorlint // reader.failure returns unwrapped errors.
	case *refusal:
		return cause
	case *ServerError:
		answers[0] = answer[uint64]{err: cause, given: true}
		in.fail(errOutOfStep)
	}
	in.malformed("a pipe's reply lacks its header", line)
	return in.err
}

// parseStatuses reads n statuses and the closing line. It does not go by the
// header's count, which may or may not include a refusal.
func (p pipes) parseStatuses(in *reader, indices []int, answers []answer[uint64]) (n int, aborted bool, refused *refusal) {
	for ; in.err == nil; n++ {
		line := in.line()
		_, aborted = after(line, "PIPE_ERROR")
		if aborted || string(line) == "END" {
			break
		}
		if n == len(indices) {
			in.malformed("a pipe has more replies than commands", line)
			break
		}
		cmd := p[indices[n]]
		value, err := in.status(line, cmd.success)
		if errors.As(err, &refused) {
			break
		}
		answers[n] = answer[uint64]{value, err, in.err == nil}
		if rejected, ok := errors.AsType[*ServerError](err); ok && cmd.hasData && rejected.leavesData() {
			in.fail(errOutOfStep)
		}
	}
	return n, aborted, refused
}

// skipToFence reports whether the fence came next, as it does if nothing else ran.
func skipToFence(in *reader) (clean bool) {
	// Each command can cause four lines: a status, a header, a closing line and an error.
	for skipped := 0; skipped <= 4*MaxPipeline && in.err == nil; skipped++ {
		if _, ok := after(in.line(), "VERSION "); ok {
			return skipped == 0
		}
	}
	in.malformed("a pipe's replies do not end", nil)
	return false
}

// accountForRest decides the fate of the commands after the n that were answered.
func (p pipes) accountForRest(indices []int, answers []answer[uint64], n int, aborted bool) error {
	// A server may stop at a redirect, if the rest of the pipe is on that key.
	if n > 0 {
		if moved, ok := errors.AsType[*redirect](answers[n-1].err); ok {
			for j := n; j < len(indices); j++ {
				if p[indices[j]].key == p[indices[n-1]].key {
					answers[j] = answer[uint64]{err: moved, given: true}
				}
			}
		}
	}
	var last *ServerError
	if n > 0 {
		last, _ = errors.AsType[*ServerError](answers[n-1].err)
	}
	switch {
	case !slices.ContainsFunc(answers, func(a answer[uint64]) bool { return !a.given }):
		return nil
	case aborted && last != nil && last.mayBeOutage():
		// The rest share its fate: resent if there was no master, and otherwise unknown.
		return last
	case aborted:
		return errSkipped
	}
	return errUnanswered
}
