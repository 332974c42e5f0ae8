package slab

import (
	"testing"

	"github.com/quiver-cache/quiver/engine/enginetest"
	"github.com/quiver-cache/quiver/engine/simple"
)

func TestConformance(t *testing.T) { enginetest.Run(t, New) }

func TestAgainstModel(t *testing.T) { enginetest.Compare(t, New, simple.New) }
