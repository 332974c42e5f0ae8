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
	"golang.org/x/sync/singleflight"

	"github.com/quiver-cache/quiver/internal/protocol"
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
	server   *protocol.Server
	listener net.Listener
	http     http.Server
	serving  sync.WaitGroup
	open     atomic.Int32
	probes   singleflight.Group

	scraping sync.Mutex // Guards stopped, and is held while the engine is read.
	stopped  bool
}

// Listen binds the server's metrics address. Nothing is served until Start.
func Listen(server *protocol.Server) (*Endpoint, error) {
	listener, err := net.Listen("tcp", server.Config.MetricsAddress)
	if err != nil {
		return nil, err
	}
	return &Endpoint{server: server, listener: listener}, nil
}

// Addr returns the address that is bound.
func (e *Endpoint) Addr() net.Addr { return e.listener.Addr() }

// Start starts serving. The server's workers must exist, and not yet run.
func (e *Endpoint) Start() {
	registry := prometheus.NewRegistry()
	registry.MustRegister(newCollector(e.server, e.snapshot), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	e.server.Timings = newHistograms(registry)

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	routes.HandleFunc("GET /healthz", probe(e.healthy))
	routes.HandleFunc("GET /readyz", probe(func() bool { return e.server.Ready() && e.healthy() }))
	if e.server.Config.Pprof {
		runtime.SetMutexProfileFraction(waitsPerSample)
		routes.HandleFunc("/debug/pprof/", pprof.Index)
		routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
		routes.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	e.http = http.Server{
		Handler: routes, ConnState: e.limit, ErrorLog: log.New(e.server.Log, "metrics: ", 0),
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: 16 << 10,
	}
	e.serving.Go(func() {
		if err := e.http.Serve(e.listener); !errors.Is(err, http.ErrServerClosed) {
			e.server.Log.Error().Err(err).Msg("metrics are no longer served")
		}
	})
}

// snapshot returns nil after Stop, when the engine may be closed.
func (e *Endpoint) snapshot() *protocol.Snapshot {
	e.scraping.Lock()
	defer e.scraping.Unlock()
	if e.stopped {
		return nil
	}
	// The Prometheus library recovers from a panic, which may leave the engine locked.
	// On a goroutine of its own it ends the process instead.
	taken := make(chan *protocol.Snapshot)
	go func() { taken <- e.server.Snapshot() }()
	return <-taken
}

func (e *Endpoint) limit(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		if e.open.Add(1) > maxConnections {
			_ = conn.Close()
		}
	case http.StateClosed, http.StateHijacked:
		e.open.Add(-1)
	default:
	}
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
	answer := e.probes.DoChan("", func() (any, error) {
		for _, w := range e.server.Workers {
			answered := make(chan struct{})
			if !w.Loop.Post(func() { close(answered) }) {
				return nil, net.ErrClosed
			}
			<-answered
		}
		return nil, nil
	})
	select {
	case result := <-answer:
		return result.Err == nil
	case <-time.After(stuckAfter):
		return false
	}
}

// Stop closes the endpoint. No scrape reads the engine once it has returned.
func (e *Endpoint) Stop() error {
	err := e.http.Close()
	_ = e.listener.Close() // It is closed already unless Serve never had it.
	e.serving.Wait()
	e.scraping.Lock()
	defer e.scraping.Unlock()
	e.stopped = true
	return err
}
