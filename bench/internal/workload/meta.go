package workload

func (e *Exchange) metaSet(id, size int) {
	e.write("ms")
	e.writeKey(id)
	e.writeData(value(id, size), " F0 T"+lifetime)
	e.expect(closing, "HD\r\n")
}

func (e *Exchange) metaGet(id, size int, mayMiss bool) {
	e.write("mg")
	e.writeKey(id)
	key := e.Out[len(e.Out)-KeyBytes:]
	e.write(" v f k\r\n")

	hit := e.expect(closingItem, "VA ")
	hit.headLen = uint8(len(appendInt(hit.head[:hit.headLen], size)))
	hit.endWithKey(" f0 k", key)
	hit.body = value(id, size)
	if mayMiss {
		miss := e.orElse("EN")
		miss.endWithKey(" k", key)
		miss.misses = 1
	}
}

// endWithKey ends a meta reply's line with its flags, of which the key is the last.
func (p *part) endWithKey(flags string, key []byte) {
	p.extend([]byte(flags))
	p.extend(key)
	p.extend([]byte("\r\n"))
}
