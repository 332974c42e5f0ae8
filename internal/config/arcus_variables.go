package config

import (
	"fmt"
	"strings"

	"github.com/quiver-cache/quiver/engine"
)

// ForcedOverflow is an overflow action that the b+trees under one prefix get,
// whichever one a client asks for. The zero value forces nothing.
type ForcedOverflow struct {
	// Prefix includes its colon.
	Prefix string
	Action engine.Overflow
}

// Covers reports whether a b+tree at key must have the action.
func (f *ForcedOverflow) Covers(key []byte) bool {
	return f.Prefix != "" && len(key) > len(f.Prefix) && string(key[:len(f.Prefix)]) == f.Prefix
}

var btreeOverflows = map[string]engine.Overflow{
	"error": engine.OverflowError, "smallest_trim": engine.SmallestTrim, "largest_trim": engine.LargestTrim,
	"smallest_silent_trim": engine.SmallestSilentTrim, "largest_silent_trim": engine.LargestSilentTrim,
}

// applyArcusVariables runs before the engine settings, which outrank the variables.
// Arcus starts in spite of a bad value, so that is a notice here.
func (p *parser) applyArcusVariables() {
	for _, variable := range []struct {
		name string
		set  setter
	}{
		{"ARCUS_MAX_LIST_SIZE", find(engineOptions, "max_list_size").set},
		{"ARCUS_MAX_SET_SIZE", find(engineOptions, "max_set_size").set},
		{"ARCUS_MAX_MAP_SIZE", find(engineOptions, "max_map_size").set},
		{"ARCUS_MAX_BTREE_SIZE", find(engineOptions, "max_btree_size").set},
		{"ARCUS_FORCED_BTREE_OVERFLOW_ACTION", into(forcedOverflow, func(p *parser, f ForcedOverflow) { p.Config.ForcedOverflow = f })},
	} {
		value := strings.TrimSpace(p.env[variable.name])
		if value == "" {
			continue
		}
		if err := variable.set(p, value); err != nil {
			p.notice("%s is ignored: %v", variable.name, err)
		}
	}
}

func forcedOverflow(text string) (ForcedOverflow, error) {
	prefix, name, found := strings.Cut(text, ":")
	if !found {
		return ForcedOverflow{}, fmt.Errorf("want PREFIX:ACTION, not %q", text)
	}
	action, err := oneOf(btreeOverflows)(name)
	return ForcedOverflow{prefix + ":", action}, err
}
