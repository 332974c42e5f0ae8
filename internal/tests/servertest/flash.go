package servertest

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/cache/flash"
	"github.com/quiver-cache/quiver/internal/cache/flash/flashtest"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
)

// UseFlash gives a server a tier of so many bytes on a fake disk.
func UseFlash(cfg *config.Config, opts *server.Options, disk *flashtest.Disk, bytes int64) {
	cfg.Flash.Files = []config.FlashFile{{Path: "fake", Bytes: bytes}}
	opts.OpenDisk = func(string, bool) (flash.Disk, error) { return disk, nil }
}

// UseRestlessFlash is UseFlash with a tier that moves every value as soon as it can.
func UseRestlessFlash(cfg *config.Config, opts *server.Options, disk *flashtest.Disk, bytes int64) {
	UseFlash(cfg, opts, disk, bytes)
	cfg.Flash.MinBytes = 0
	opts.NewEngine = func(settings engine.Config) (engine.Engine, error) {
		e, err := engines.ByName[cfg.Engine].New(settings)
		if err != nil {
			return nil, err
		}
		return flashtest.Restless(e), nil
	}
}
