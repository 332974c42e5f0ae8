package slab

import (
	"testing"

	"github.com/quiver-cache/quiver/engine/enginetest"
)

func TestConformance(t *testing.T) { enginetest.Run(t, New) }
