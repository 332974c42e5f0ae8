package metrics

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/quiver-cache/quiver/internal/cache/sizing"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/process/version"
)

// renamed has the figures whose metric is not named by the rule in metricName. Those
// without a name repeat another figure, or are served with a label.
var renamed = map[string]string{
	"bytes":          "quiver_item_bytes",
	"limit_maxbytes": "quiver_memory_limit_bytes",
	"sticky_limit":   "quiver_sticky_limit_bytes",
	"bytes_read":     "quiver_read_bytes_total",
	"bytes_written":  "quiver_written_bytes_total",
	"outofmemorys":   "quiver_out_of_memory_total",

	"engine_maxbytes": "", "connection_structures": "", "busy_microseconds": "",
	"item_memory_bytes": "", "index_memory_bytes": "", "buffer_memory_bytes": "",
}

// metricName returns the name of a figure's own metric, or nothing if it has none.
func metricName(figure report.Figure) string {
	if name, ok := renamed[figure.Name]; ok {
		return name
	}
	if figure.Kind == report.Counter {
		return "quiver_" + strings.TrimPrefix(figure.Name, "total_") + "_total"
	}
	return "quiver_" + figure.Name
}

// family is a metric that is read when it is scraped.
type family struct {
	name, help string
	kind       prometheus.ValueType
	labels     []string
	read       func(s *report.Source, now *report.Totals, emit emitter)
}

type emitter func(value float64, labels ...string)

const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue

var kinds = [...]prometheus.ValueType{report.Counter: counter, report.Gauge: gauge}

// ownFamilies are those that are no figure of "stats".
func ownFamilies(ready func() bool) []family {
	return slices.Concat([]family{
		{"quiver_build_info", "Always 1, with Quiver's version.", gauge, []string{"version"},
			func(_ *report.Source, _ *report.Totals, emit emitter) { emit(1, version.String()) }},
		{"quiver_ready", "1 while the server wants traffic.", gauge, nil,
			func(_ *report.Source, _ *report.Totals, emit emitter) { emit(oneIf(ready())) }},
		{"quiver_zookeeper_connected", "In a cluster, 1 while the node has a link to ZooKeeper.", gauge, nil, readConnected},
		{"quiver_memory_bytes", "Memory by use: items, index or buffers.", gauge, []string{"use"}, readMemory},
		{"quiver_estimated_hit_ratio", "The hit ratio that recent reads would have had with `factor` times the memory. Absent while too few have been seen.", gauge, []string{"factor"}, readEstimate},
		perWorker("quiver_worker_connections", "Open connections of each worker.", gauge,
			func(w *observe.Recorder) float64 { return float64(w.Connections.Load()) }),
		perWorker("quiver_worker_operations_total", "Operations that each worker has served.", counter,
			func(w *observe.Recorder) float64 { return float64(w.Counters.Operations()) }),
		perWorker("quiver_worker_busy_seconds_total", "Time that each worker has spent not waiting for events.", counter,
			func(w *observe.Recorder) float64 { return float64(w.Counters.Load(stats.BusyMicros)) / 1e6 }),
	}, ownershipFamilies(), groupFamilies())
}

func families(ready func() bool) []family {
	all := slices.Concat(ownFamilies(ready), flashFamilies())
	for _, figure := range report.Figures() {
		if name := metricName(figure); name != "" {
			all = append(all, family{name, figure.Help, kinds[figure.Kind], nil,
				func(_ *report.Source, now *report.Totals, emit emitter) { emit(float64(figure.Read(now))) }})
		}
	}
	return all
}

func readConnected(s *report.Source, _ *report.Totals, emit emitter) {
	if s.Cluster != nil {
		emit(oneIf(s.Cluster.Connected()))
	}
}

func readMemory(_ *report.Source, now *report.Totals, emit emitter) {
	emit(float64(now.Engine.UsedBytes-now.Engine.IndexBytes), "items")
	emit(float64(now.Engine.IndexBytes), "index")
	emit(float64(now.BufferBytes), "buffers")
}

func readEstimate(s *report.Source, _ *report.Totals, emit emitter) {
	if estimate, _ := s.Cache.Estimate(); estimate.Ready {
		for i, factor := range sizing.Factors {
			emit(estimate.HitRatios[i], strconv.FormatFloat(factor, 'g', -1, 64))
		}
	}
}

func perWorker(name, help string, kind prometheus.ValueType, read func(*observe.Recorder) float64) family {
	return family{name, help, kind, []string{"worker"}, func(s *report.Source, _ *report.Totals, emit emitter) {
		for i, w := range s.Hub.Recorders {
			emit(read(w), strconv.Itoa(i))
		}
	}}
}

// newCollector reads all families from one reading of the totals, which no reset affects.
func newCollector(source *report.Source, ready func() bool, totals func() *report.Totals) prometheus.Collector {
	all := families(ready)
	descriptions := make([]*prometheus.Desc, len(all))
	for i, f := range all {
		descriptions[i] = prometheus.NewDesc(f.name, f.help, f.labels, nil)
	}
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		now := totals()
		if now == nil {
			return
		}
		for i, f := range all {
			f.read(source, now, func(value float64, labels ...string) {
				out <- prometheus.MustNewConstMetric(descriptions[i], f.kind, value, labels...)
			})
		}
	})
}

var opNames = [observe.Ops]string{
	observe.OpGet: "get", observe.OpStore: "store", observe.OpDelete: "delete",
	observe.OpIncrement: "incr_decr", observe.OpCollection: "collection",
}

// histograms implements [observe.Timings].
type histograms struct {
	operations [observe.Ops]prometheus.Observer
	turnaround prometheus.Observer
}

func newHistograms(registry *prometheus.Registry) *histograms {
	operations := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "quiver_operation_duration_seconds", Help: "Time in the engine, of sampled operations.",
		Buckets: prometheus.ExponentialBuckets(125e-9, 2, 18),
	}, []string{"op"})
	turnaround := prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "quiver_turnaround_duration_seconds", Help: "Time from a sampled operation until its worker had written that round's replies.",
		Buckets: prometheus.ExponentialBuckets(4e-6, 2, 18),
	})
	registry.MustRegister(operations, turnaround)
	h := &histograms{turnaround: turnaround}
	for op, name := range opNames {
		h.operations[op] = operations.WithLabelValues(name)
	}
	return h
}

func (h *histograms) Operation(op observe.Op, d time.Duration) {
	h.operations[op].Observe(d.Seconds())
}

func (h *histograms) Turnaround(d time.Duration) { h.turnaround.Observe(d.Seconds()) }
