package main

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// withFault makes the test binary a server whose engine has faults. The released
// binary has no such thing.
const withFault = "RUN_WITH_FAULT"

type faultyEngine struct {
	engine.Engine
	statsFail bool
}

func (e faultyEngine) Stats() engine.Stats {
	stats := e.Engine.Stats()
	if e.statsFail && stats.Items > 0 {
		panic("injected fault")
	}
	return stats
}

// Changed runs with the key's lock held, which is the worst place for a panic.
func (faultyEngine) Changed(change *engine.Change) {
	if string(change.Key) == "fault" {
		panic("injected fault")
	}
}

func serveWithFault() {
	sound := engines.ByName[engines.Default].New
	engines.ByName[engines.Default] = engines.Choice{New: func(settings engine.Config) (engine.Engine, error) {
		faulty := faultyEngine{must.Get(sound(settings)), os.Getenv(withFault) == "stats"}
		faulty.SetFeed(faulty)
		return faulty, nil
	}}
	main()
}

func TestAPanicEndsTheProcessAndSavesNothing(t *testing.T) {
	start := func(t *testing.T, fault string) (*instance, string) {
		q := prepare(t, "-p", "-1", "-t", "1", "--metrics", "127.0.0.1:0", "--snapshot", "cache")
		q.Path, q.Env = must.Get(os.Executable()), append(q.Env, withFault+"="+fault)
		metrics := q.startWithMetrics()
		q.expect("set k 0 0 1\r\nv", "STORED")
		return q, metrics
	}
	requireCrash := func(q *instance) {
		q.AwaitLog("panic: injected fault")
		q.AwaitLog("faultyEngine")
		if q.Wait() != 2 {
			q.t.Errorf("the server ended with %v", q.ProcessState)
		}
		if info, err := os.Stat(q.path("cache")); err == nil {
			q.t.Errorf("a snapshot of %d bytes was written", info.Size())
		}
	}
	t.Run("InAWorkerThatHoldsALock", func(t *testing.T) {
		q, _ := start(t, "store")
		// An unfinished upload, which no cleanup could discard without that lock.
		texttest.Dial(t, q.Addr).Expect("mn\r\nset half 0 0 10\r\nvvv", "MN")
		texttest.Dial(t, q.Addr).Send("set fault 0 0 1\r\nv\r\n")
		requireCrash(q)
	})
	t.Run("InAScrape", func(t *testing.T) {
		q, metrics := start(t, "stats")
		texttest.Dial(t, metrics).Send("GET /metrics HTTP/1.0\r\n\r\n")
		requireCrash(q)
	})
	t.Run("ButTheSameServerSavesWithoutOne", func(t *testing.T) {
		q, _ := start(t, "store")
		q.Stop()
		if !strings.Contains(q.read("cache"), "k") {
			t.Error("the snapshot lacks the item")
		}
	})
}

func TestNothingRecoversFromAPanic(t *testing.T) {
	must.Succeed(t, filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if path == "../../client" { // It is no part of the server, and hands a loader's panic to the callers.
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source := must.Get(os.ReadFile(path))
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile(path, -1, len(source)), source, nil, 0)
		for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
			if kind == token.IDENT && text == "recover" {
				t.Errorf("%s calls recover", path)
			}
		}
		return nil
	}))
}
