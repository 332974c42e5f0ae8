// Package engines is the one table of the engines that Quiver has.
package engines

import (
	"maps"
	"slices"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/simple"
	"github.com/quiver-cache/quiver/engine/slab"
)

// Choice is one engine.
type Choice struct {
	New func(engine.Config) (engine.Engine, error)
	// OnHeap says that the items are on the Go heap, which then has to hold the whole cache.
	OnHeap bool
	// Tiered says that New returns an [engine.Tiered].
	Tiered bool
}

// Default is the name of the engine that a server has unless -E names another.
const Default = "default"

// ByName has the choices of -E.
var ByName = map[string]Choice{
	Default:  {New: slab.New, Tiered: true},
	"simple": {New: simple.New, OnHeap: true},
}

// Names returns the names in order.
func Names() []string { return slices.Sorted(maps.Keys(ByName)) }
