package workload

import "math/rand/v2"

// A batch of unanswered stores ends at whichever of these comes first.
const (
	batchStores = 1000
	batchBytes  = 256 << 10
)

func (e *Exchange) write(text string) { e.Out = append(e.Out, text...) }

func (e *Exchange) writeInt(n int) { e.Out = appendInt(append(e.Out, ' '), n) }

func (e *Exchange) writeKey(id int) { e.Out = appendKey(append(e.Out, ' '), id) }

// writeData ends a storing command with its length, last words and data.
func (e *Exchange) writeData(data []byte, lastWords string) {
	e.writeInt(len(data))
	e.write(lastWords)
	e.write("\r\n")
	e.Out = append(e.Out, data...)
	e.write("\r\n")
}

func (e *Exchange) set(id, size int) {
	e.write("set")
	e.writeKey(id)
	e.write(" 0 0")
	e.writeData(value(id, size), "")
	e.expect(closing, "STORED\r\n")
}

func (e *Exchange) setQuietly(id, size, exptime int) {
	e.write("set")
	e.writeKey(id)
	e.write(" 0")
	e.writeInt(exptime)
	e.writeData(value(id, size), " noreply")
	e.expect(unwanted, "STORED\r\n")
}

// get asks for the keys. Without onMiss, a miss is a wrong reply.
func (e *Exchange) get(ids []int, sizes Sizes, onMiss func(id int)) {
	e.write("get")
	for _, id := range ids {
		e.writeKey(id)
		p, size := e.expect(item, "VALUE "), sizes.step(id)
		p.id, p.onMiss, p.body = id, onMiss, value(id, size.bytes)
		head := append(p.head[:p.headLen], e.Out[len(e.Out)-KeyBytes:]...)
		p.headLen = uint8(len(append(head, size.lineEnd...)))
	}
	e.write("\r\n")
	e.expect(closing, "END\r\n")
}

func ignoreMiss(int) {}

// noreplyStores returns a source of count noreply stores. Each batch ends in a get
// that must miss, whose reply shows that the server has done the batch.
func noreplyStores(count int, store func(e *Exchange, n int)) Source {
	done := 0
	return func(e *Exchange) bool {
		if done == count {
			return false
		}
		for end := min(done+batchStores, count); done < end; {
			store(e, done)
			done++
			if len(e.Out) >= batchBytes {
				break
			}
		}
		e.write("get " + absentKey + "\r\n")
		e.expect(closing, "END\r\n")
		return true
	}
}

// Items are Count keys with consecutive numbers.
type Items struct {
	First, Count int
	Sizes        Sizes
	Exptime      int
	// Numbers, unless nil, has the keys' numbers at those indexes instead.
	Numbers []int32
}

// numberAt returns the number of the key at an index.
func numberAt(numbers []int32, index int) int {
	if numbers == nil {
		return index
	}
	return int(numbers[index])
}

// Store returns a source that stores the items in order.
func (it Items) Store() Source {
	return noreplyStores(it.Count, func(e *Exchange, n int) {
		id := numberAt(it.Numbers, it.First+n)
		e.setQuietly(id, it.Sizes.Of(id), it.Exptime)
	})
}

// Sample returns a source that gets one item at random out of every stride.
func (it Items) Sample(stride int) Source {
	random, ids, from := rand.New(rand.NewPCG(0, 1)), make([]int, 0, keysPerLookup), 0
	return func(e *Exchange) bool {
		for ids = ids[:0]; len(ids) < cap(ids) && from < it.Count; from += stride {
			ids = append(ids, numberAt(it.Numbers, it.First+from+random.IntN(min(stride, it.Count-from))))
		}
		if len(ids) > 0 {
			e.get(ids, it.Sizes, ignoreMiss)
		}
		return len(ids) > 0
	}
}
