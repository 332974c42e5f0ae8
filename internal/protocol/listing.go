package protocol

import "github.com/quiver-cache/quiver/engine"

// listedBytesPerStep is about how much of keys one step of a listing takes.
const listedBytesPerStep = 4 << 10

// ScanKeys is the engine's Scan for a listing, which holds each key until its
// peer has read it. Where keys are long it stops before count, and says how far it got.
func (s *Session) ScanKeys(cursor uint64, count int, visit func(*engine.Item)) (next uint64, examined int) {
	listed, atOnce := 0, min(max(listedBytesPerStep/s.Dialect.MaxKeyBytes, 1), count)
	measure := func(item *engine.Item) {
		listed += len(item.Key)
		visit(item)
	}
	for examined < count && listed < listedBytesPerStep {
		examined += atOnce
		if cursor, _ = s.Engine.Scan(cursor, atOnce, measure); cursor == 0 {
			break
		}
	}
	return cursor, min(examined, count)
}
