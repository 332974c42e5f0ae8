package slab

import (
	"runtime/debug"
	"testing"

	"github.com/quiver-cache/quiver/engine/enginetest"
)

func TestMain(m *testing.M) {
	// The tests make much garbage and keep little, so the collector would run all the time.
	debug.SetGCPercent(800)
	m.Run()
}

func TestConformance(t *testing.T) { enginetest.Run(t, New) }
