package e2e

import (
	"fmt"
	"testing"

	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/transcript"
)

func TestTranscripts(t *testing.T) {
	for dir, dialect := range map[string]config.Dialect{"memcached": config.Memcached, "arcus": config.Arcus} {
		for _, name := range transcript.Names(dir) {
			cases, err := transcript.Load(name)
			must.Succeed(t, err)
			for _, engine := range engines.Names() {
				for _, split := range []bool{false, true} {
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
