//go:build !race

package slab

import (
	"testing"

	"github.com/quiver-cache/quiver/engine/enginetest"
	"github.com/quiver-cache/quiver/engine/simple"
)

func TestAgainstModel(t *testing.T) { enginetest.Compare(t, New, simple.New) }

func TestLonersAgainstModel(t *testing.T) { enginetest.Compare(t, newWithLoners, simple.New) }
