package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/transcript"
)

// aboutOneNode are the cases that read a node's statistics or change its settings, which stay local.
var aboutOneNode = []string{
	"stats prefixlist counts the items of a prefix by type",
	"config max_element_bytes applies to later writes",
	"sticky items once a sticky limit is set",
}

// Each case runs with its keys spread over three nodes, and with all of them on a node other than the one that is asked.
func TestTranscriptsThroughOneNodeOfThree(t *testing.T) {
	for dir, dialect := range map[string]config.Dialect{"memcached": config.Memcached, "arcus": config.Arcus} {
		for _, name := range transcript.Names(dir) {
			cases, err := transcript.Load(name)
			must.Succeed(t, err)
			cases = slices.DeleteFunc(cases, func(c transcript.Case) bool { return slices.Contains(aboutOneNode, c.Name) })
			for _, spread := range []bool{false, true} {
				for _, split := range splits() {
					t.Run(fmt.Sprintf("%s/spread=%t/split=%t", name, spread, split), func(t *testing.T) {
						t.Parallel()
						nodes := servertest.StartCluster(t, 3, func(cfg *config.Config, _ *server.Options) { cfg.Dialect = dialect })
						if !spread {
							nodes.Give(1, 2)
						}
						nodes[0].Replay(cases, split)
					})
				}
			}
		}
	}
}

func TestTranscripts(t *testing.T) {
	for dir, dialect := range map[string]config.Dialect{"memcached": config.Memcached, "arcus": config.Arcus} {
		for _, name := range transcript.Names(dir) {
			cases, err := transcript.Load(name)
			must.Succeed(t, err)
			for _, engine := range engines.Names() {
				for _, split := range splits() {
					t.Run(fmt.Sprintf("%s/%s/split=%t", name, engine, split), func(t *testing.T) {
						t.Parallel()
						servertest.Start(t, func(cfg *config.Config, _ *server.Options) {
							cfg.Engine, cfg.Dialect = engine, dialect
						}).Replay(cases, split)
					})
				}
			}
		}
	}
}

// splits says whether to send the requests whole, or in pieces too. Pieces are slow, and show the race detector nothing new.
func splits() []bool {
	if testing.Short() {
		return []bool{false}
	}
	return []bool{false, true}
}
