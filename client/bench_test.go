package client

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/bradfitz/gomemcache/memcache"
)

func BenchmarkGetWith64Goroutines(b *testing.B) {
	const goroutines = 64
	addr := realServer(b)
	c := connect(b, Config{Servers: []string{addr}})
	peer := memcache.New(addr)
	peer.MaxIdleConns, peer.Timeout = goroutines, patience // Its default of 2 would have it redial all the time.
	defer peer.Close()
	keys := make([]string, 1000)
	for i := range keys {
		keys[i] = fmt.Sprint("key:", i)
		matches(b, c.Set(b.Context(), Item{Key: keys[i], Value: make([]byte, 100)}), nil)
	}
	run := func(name string, get func(key string) error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			var next atomic.Int64
			var callers sync.WaitGroup
			for range goroutines {
				callers.Go(func() {
					for i := int(next.Add(1)); i <= b.N; i = int(next.Add(1)) {
						if err := get(keys[i%len(keys)]); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			callers.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "gets/s")
		})
	}
	run("client", func(key string) error { return errorOf(c.Get(b.Context(), key)) })
	run("gomemcache", func(key string) error { return errorOf(peer.Get(key)) })
}

func Benchmark500Inserts(b *testing.B) {
	c := connect(b, Config{Servers: []string{realServer(b)}})
	keys := make([]string, MaxPipeline)
	for i := range keys {
		keys[i] = fmt.Sprint("list:", i%50)
	}
	value, create := make([]byte, 100), &CreateOptions{MaxCount: 100}
	b.Run("pipeline", func(b *testing.B) {
		for b.Loop() {
			p := c.Pipeline()
			for _, key := range keys {
				p.LopInsert(key, -1, value, create)
			}
			if _, err := p.Execute(b.Context()); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("one_by_one", func(b *testing.B) {
		for b.Loop() {
			for _, key := range keys {
				if err := c.LopInsert(b.Context(), key, -1, value, create); err != nil {
					b.Fatal(err)
				}
			}
		}
	})
}
