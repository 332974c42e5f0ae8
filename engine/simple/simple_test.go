package simple_test

import (
	"testing"

	"github.com/quiver-cache/quiver/engine/enginetest"
	"github.com/quiver-cache/quiver/engine/simple"
)

func TestConformance(t *testing.T) { enginetest.Run(t, simple.New) }
