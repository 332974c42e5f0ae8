package workload

import "math/rand/v2"

const (
	maxWebKeyBytes = 80
	webFlags       = " 2"

	touchPercent  = 3
	deletePercent = 2
	absentPercent = 10 // Of the keys in gets.

	// webPath pads a key to its length.
	webPath = "/en-gb/catalogue/garden/furniture/benches/reviews/newest/page-1"
)

var namespaces = [...]string{"tag", "user", "product", "session"}

// writeWebKey writes a key of 20 to 80 bytes, and returns it.
func (e *Exchange) writeWebKey(id int) []byte {
	e.write(" ")
	start := len(e.Out)
	e.write(keyPrefix)
	e.write(namespaces[id%len(namespaces)])
	e.write(":0000000000")
	e.Out = overwriteZeros(e.Out, id)
	length := KeyBytes + id%(maxWebKeyBytes-KeyBytes+1)
	e.write(webPath[:max(0, start+length-len(e.Out))])
	return e.Out[start:]
}

func (e *Exchange) writeWebSet(id, size int, lastWords string) {
	e.write("set")
	e.writeWebKey(id)
	e.write(webFlags + " " + lifetime)
	e.writeData(value(id, size), lastWords)
}

func (s Spec) fillWeb() Source {
	return noreplyStores(s.Keys, func(e *Exchange, id int) {
		e.writeWebSet(id, s.Sizes.Of(id), " noreply")
		e.expect(unwanted, "STORED\r\n")
	})
}

// webMix takes its absent keys from MaxKeys upwards, where it never stores.
func (s Spec) webMix(random *rand.Rand, keys *picker) Source {
	return func(e *Exchange) bool {
		switch roll := random.IntN(100); {
		case roll < s.SetPercent:
			id := keys.next()
			e.writeWebSet(id, s.Sizes.Of(id), "")
			e.expect(closing, "STORED\r\n")
		case roll < s.SetPercent+touchPercent:
			e.write("touch")
			e.writeWebKey(keys.next())
			e.write(" " + lifetime + "\r\n")
			e.expect(closing, "TOUCHED\r\n")
			if s.MayMiss {
				e.orElse("NOT_FOUND\r\n")
			}
		case roll < s.SetPercent+touchPercent+deletePercent:
			e.write("delete")
			e.writeWebKey(MaxKeys + keys.next())
			e.write("\r\n")
			e.expect(closing, "NOT_FOUND\r\n")
		default:
			s.webGet(e, random, keys)
		}
		return true
	}
}

func (s Spec) webGet(e *Exchange, random *rand.Rand, keys *picker) {
	var absent uint16
	e.write("get")
	for range 1 + random.IntN(s.KeysPerGet) {
		id := keys.next()
		if random.IntN(100) < absentPercent {
			e.writeWebKey(MaxKeys + id)
			absent++
			continue
		}
		p, size := e.expect(item, "VALUE "), s.Sizes.Of(id)
		p.id, p.onMiss, p.body = id, s.onMiss(), value(id, size)
		p.extend(e.writeWebKey(id))
		p.extend([]byte(webFlags + " "))
		p.headLen = uint8(len(append(appendInt(p.head[:p.headLen], size), "\r\n"...)))
	}
	e.write("\r\n")
	e.expect(closing, "END\r\n").misses = absent
}
