package server

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/simple"
)

// engines has the choices of -E.
var engines = map[string]func(engine.Config) (engine.Engine, error){
	"default": simple.New,
	"simple":  simple.New,
}
