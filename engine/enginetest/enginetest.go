// Package enginetest checks an implementation of [engine.Engine] against the
// rules of that package. It assumes no cost in bytes, and no order of eviction
// among items that have aged.
// The engine must work with any memory limit from 8 MiB to 256 MiB.
//
// Random tests use fixed seeds. A number in the environment variable
// QUIVER_TEST_SEED is added to each of them, to try other cases.
package enginetest

import (
	"os"
	"strconv"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

const (
	mib         = 1 << 20
	smallMemory = 8 * mib
	ampleMemory = 256 * mib

	// epoch is every engine's first time.
	epoch engine.Time = 1_800_000_000
)

// Run checks each rule of the interface on engines made by build.
func Run(t *testing.T, build func(engine.Config) (engine.Engine, error)) {
	runRules(t, build, []rule{
		{"scan during writes", scanDuringWrites, nil},
		{"atomic operations", atomicOperations, nil},
		{"concurrent eviction", concurrentEviction, func(c *engine.Config) { c.MemoryBytes = 2 * smallMemory }},
	})
	if raceDetector { // The rest runs on one goroutine, and would take minutes.
		return
	}
	runRules(t, build, []rule{
		{"store modes", storeModes, nil},
		{"CAS values", casValues, nil},
		{"sizes", sizes, func(c *engine.Config) { c.MaxItemBytes = 6 * mib }},
		{"size limits", sizeLimits, nil},
		{"drafts", drafts, nil},
		{"limits of Put", putLimits, nil},
		{"wrong hints", wrongHints, nil},
		{"expiry", expiry, nil},
		{"fetch marks", fetchMarks, nil},
		{"claims", claims, nil},
		{"invalidation", invalidation, nil},
		{"counters", counters, nil},
		{"hashes", hashes, nil},
		{"collections among items", collectionsAmongItems, nil},
		{"collection rules", collectionRules, nil},
		{"attributes", attributes, nil},
		{"pins outlive their key", pinsOutliveTheirKey, small},
		{"free memory", freeMemory, small},
		{"pinned items", pinnedItems, func(c *engine.Config) { c.MemoryBytes = 4 * smallMemory }},
		{"pinned elements", pinnedElements, func(c *engine.Config) { c.MemoryBytes = 4 * smallMemory }},
		{"pinned drafts", pinnedDrafts, small},
		{"eviction", eviction, small},
		{"eviction statistics", evictionStats, small},
		{"renewed items", renewedItems, small},
		{"overwritten items", overwrittenItems, small},
		{"a large value among recent items", largeValueAmongRecent, func(c *engine.Config) { small(c); c.MaxItemBytes = smallMemory / 2 }},
		{"elements with long names", longElementNames, small},
		{"a growing collection", growingCollection, small},
		{"no eviction", noEviction, func(c *engine.Config) { small(c); c.NoEviction = true }},
		{"sticky items", stickyItems, small},
		{"changing limits", changingLimits, func(c *engine.Config) { c.MemoryBytes = 4 * smallMemory }},
		{"maintenance", maintenance, nil},
		{"flush", flush, nil},
		{"prefixes", prefixes, nil},
		{"flushing many prefixes", flushPrefixes, nil},
		{"counting prefixes", countPrefixes, nil},
		{"bounded scans", boundedScans, nil},
		{"strict prefixes", strictPrefixes, func(c *engine.Config) { c.StrictPrefixes = true }},
		{"scan", scan, nil},
	})
	t.Run("recent items are kept", func(t *testing.T) { KeepsRecent(t, build, small) })
	for _, seed := range seeds(t, 2) {
		t.Run("Put agrees with Store", func(t *testing.T) { putAgreesWithStore(t, build, seed) })
		t.Run("pressure", func(t *testing.T) { runPressure(t, build, seed) })
	}
}

type rule struct {
	name      string
	check     func(*rig)
	configure func(*engine.Config)
}

func runRules(t *testing.T, build func(engine.Config) (engine.Engine, error), rules []rule) {
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) { rule.check(newRig(t, build, rule.configure)) })
	}
}

func small(c *engine.Config) { c.MemoryBytes = smallMemory }

func seeds(t *testing.T, count int) []uint64 {
	var first uint64
	if text := os.Getenv("QUIVER_TEST_SEED"); text != "" {
		var err error
		if first, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("QUIVER_TEST_SEED: %v", err)
		}
	}
	list := make([]uint64, count)
	for i := range list {
		list[i] = first + uint64(i)
	}
	return list
}
