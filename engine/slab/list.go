package slab

import "github.com/quiver-cache/quiver/engine"

func (o *operation) onList() engine.Status {
	size := int64(o.size)
	switch o.req.Op {
	case engine.OpInsert, engine.OpUpsert:
		return o.insertInList()
	case engine.OpRead, engine.OpRemove:
		return o.deliver(o.choosePositions(fromHead(o.req.Index, size), fromHead(o.req.LastIndex, size)))
	default:
		return engine.TypeMismatch
	}
}

func fromHead(index, size int64) int64 {
	if index < 0 {
		return index + size
	}
	return index
}

func (o *operation) insertInList() engine.Status {
	index, size, full := o.req.Index, int64(o.size), o.full()
	places := size + 1
	if full {
		places = size
	}
	switch {
	case index < -places || index >= places:
		return engine.OutOfRange
	case full && o.overflow == engine.OverflowError:
		return engine.Overflowed
	}
	if status := o.insert(int(fromHead(index, size+1)), o.element(nil, nil)); status != engine.OK || !full {
		return status
	}
	// An insert at one end trims the other end, whatever the overflow action is.
	if index == -1 || index != 0 && o.overflow == engine.HeadTrim {
		o.trim(0, 1, false)
	} else {
		o.trim(int(size), int(size)+1, false)
	}
	return engine.OK
}
