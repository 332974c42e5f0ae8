package cache

import "github.com/quiver-cache/quiver/engine"

// listedBytesPerStep is about how much of keys one step of a listing takes.
const listedBytesPerStep = 4 << 10

// ScanKeys is the engine's Scan for a listing, which holds each key until its
// peer has read it. Where keys are long it stops before count, and says how far it got.
func (c *Client) ScanKeys(cursor uint64, count, maxKeyBytes int, visit func(*engine.Item)) (next uint64, examined int) {
	listed, atOnce := 0, min(max(listedBytesPerStep/maxKeyBytes, 1), count)
	measure := func(item *engine.Item) {
		listed += len(item.Key)
		c.hideCAS(item)
		visit(item)
	}
	for examined < count && listed < listedBytesPerStep {
		examined += atOnce
		c.Charge(atOnce)
		cursor, _ = c.handle.engine.Scan(cursor, atOnce, measure)
		if cursor == 0 {
			break
		}
	}
	return cursor, min(examined, count)
}

// ScanPrefixes is [engine.Engine.ScanPrefixes].
func (c *Client) ScanPrefixes(cursor uint64, count int, visit func(prefix []byte, stats engine.PrefixStats)) uint64 {
	c.ChargeWholeCache()
	c.Charge(count)
	return c.cache.engine.ScanPrefixes(cursor, count, visit)
}

// Prefix is [engine.Engine.Prefix].
func (c *Client) Prefix(prefix []byte) (engine.PrefixStats, bool) {
	c.ChargeWholeCache()
	return c.cache.engine.Prefix(prefix)
}
