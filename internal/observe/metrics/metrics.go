// Package metrics serves a server's figures to Prometheus, and its health to
// probes. Nothing here runs unless an address is given, and nothing that it
// serves holds a key or a value.
package metrics

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/pprof"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"
	"golang.org/x/sync/singleflight"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/observe/report"
)

const (
	// These keep HTTP clients from taking the descriptors and memory of the cache's.
	maxConnections = 32
	maxScrapes     = 4
	requestTimeout = 10 * time.Second
	idleTimeout    = 90 * time.Second

	// stuckAfter is how long a worker may take to answer before the server is unhealthy.
	stuckAfter = 2 * time.Second

	// waitsPerSample thins the mutex profile, which is empty until a rate is set.
	waitsPerSample = 10
)

// Endpoint is the HTTP server of one cache server.
type Endpoint struct {
	source   *report.Source
	registry *prometheus.Registry
	listener net.Listener
	http     http.Server
	serving  sync.WaitGroup
	open     connections
	routes   atomic.Pointer[http.ServeMux]
	probes   singleflight.Group

	scraping sync.Mutex // Guards stopped, and is held while the engine is read.
	stopped  bool
}

// Listen binds an address and begins to answer. Until Start the server is healthy
// but not ready, so that no supervisor kills it while it loads a large snapshot.
func Listen(address string, logger zerolog.Logger) (*Endpoint, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	e := &Endpoint{registry: prometheus.NewRegistry(), listener: listener}
	e.routes.Store(routesWhileStarting())
	e.http = http.Server{
		Handler:   http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { e.routes.Load().ServeHTTP(w, r) }),
		ConnState: e.open.track, ErrorLog: log.New(logger, "metrics: ", 0),
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: 16 << 10,
	}
	e.serving.Go(func() {
		if err := e.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error().Err(err).Msg("metrics are no longer served")
		}
	})
	return e, nil
}

func routesWhileStarting() *http.ServeMux {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", probe(func() bool { return true }))
	routes.HandleFunc("/", probe(func() bool { return false }))
	return routes
}

// Addr returns the address that is bound.
func (e *Endpoint) Addr() net.Addr { return e.listener.Addr() }

// Timings returns the histograms of sampled operations. Call it once.
func (e *Endpoint) Timings() observe.Timings { return newHistograms(e.registry) }

// Start starts serving a source's figures. Ready says whether the server wants traffic.
func (e *Endpoint) Start(source *report.Source, ready func() bool) {
	e.source = source
	registry := e.registry
	registry.MustRegister(newCollector(source, ready, e.totals), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	routes.HandleFunc("GET /healthz", probe(e.healthy))
	routes.HandleFunc("GET /readyz", probe(func() bool { return ready() && e.healthy() }))
	routes.HandleFunc("GET /masterz", probe(func() bool { return source.Group != nil && source.Group.Status().Writable && e.healthy() }))
	if e.source.Config.Pprof {
		runtime.SetMutexProfileFraction(waitsPerSample)
		routes.HandleFunc("/debug/pprof/", pprof.Index)
		routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
		routes.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	e.routes.Store(routes)
}

// totals returns nil after Stop, when the engine may be closed.
func (e *Endpoint) totals() *report.Totals {
	e.scraping.Lock()
	defer e.scraping.Unlock()
	if e.stopped {
		return nil
	}
	// The Prometheus library recovers from a panic, which may leave the engine locked.
	// On a goroutine of its own it ends the process instead.
	taken := make(chan *report.Totals)
	go func() { taken <- e.source.Totals() }()
	return <-taken
}

func probe(holds func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if holds() {
			_, _ = io.WriteString(w, "ok\n")
		} else {
			http.Error(w, "unavailable", http.StatusServiceUnavailable)
		}
	}
}

// healthy reports whether every worker answers. Probes share one question, so
// they do not pile up in the queue of a worker that is stuck.
func (e *Endpoint) healthy() bool {
	answer := e.probes.DoChan("", func() (any, error) { return e.source.Cache.OnWorkers(func(*cache.Handle) {}), nil })
	select {
	case result := <-answer:
		return result.Val.(bool)
	case <-time.After(stuckAfter):
		return false
	}
}

// Stop closes the endpoint. No scrape reads the engine once it has returned.
func (e *Endpoint) Stop() error {
	err := e.http.Close()
	e.serving.Wait() // Serve closes the listener, even if it begins after Close.
	e.scraping.Lock()
	defer e.scraping.Unlock()
	e.stopped = true
	return err
}
