package server

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/simple"
	"github.com/quiver-cache/quiver/engine/slab"
)

// engines has the choices of -E.
var engines = map[string]func(engine.Config) (engine.Engine, error){
	"default": slab.New,
	"simple":  simple.New,
}
