//go:build !race

package flash

import (
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/enginetest"
	"github.com/quiver-cache/quiver/engine/simple"
	"github.com/quiver-cache/quiver/internal/cache/flash/flashtest"
)

func TestItAgreesWithTheModel(t *testing.T) {
	t.Parallel()
	enginetest.Compare(t, buildTiered(t, flashtest.Harmless, 2*mib, requireReads(t)), simple.New)
}

// The model loses each key that the engine says it has lost, and must then agree in all else.
func TestItAgreesWithTheModelOnADiskThatLosesData(t *testing.T) {
	t.Parallel()
	var model engine.Handle
	lost := 0
	subject := buildTiered(t, flashtest.Damaging, 2*mib, requireReads(t))
	enginetest.Compare(t, func(config engine.Config) (engine.Engine, error) {
		config.Evicted = func(item *engine.Item) {
			model.Delete(&engine.Request{Key: item.Key}, new(engine.Item))
			lost++
		}
		return subject(config)
	}, func(config engine.Config) (engine.Engine, error) {
		e, err := simple.New(config)
		if err == nil {
			model = e.NewHandle()
		}
		return e, err
	})
	if lost == 0 {
		t.Error("no key was lost")
	}
}
