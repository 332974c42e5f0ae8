//go:build !race

package enginetest

import (
	"testing"

	"github.com/quiver-cache/quiver/engine/simple"
)

// Two instances pick different members of a set, which Compare must allow.
func TestTheModelAgreesWithItself(t *testing.T) { Compare(t, simple.New, simple.New) }
