package load

import (
	"bytes"
	"context"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/bench/internal/fake"
	"github.com/quiver-cache/quiver/bench/internal/workload"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

const patience = time.Minute

var small = workload.Spec{Keys: 20, Sizes: workload.SizeRange(1, 500), SetPercent: 30, KeysPerGet: 3}

func fillAndRun(t *testing.T, target Target, spec workload.Spec, plan Plan) (Result, error) {
	t.Helper()
	if _, err := target.Send(t.Context(), spec.Fill()); err != nil {
		return Result{}, err
	}
	pool, err := target.Open(t.Context(), 4, 2, spec.Mix)
	must.Succeed(t, err)
	defer pool.Close()
	return pool.Run(t.Context(), plan)
}

func TestRightServersPass(t *testing.T) {
	for name, c := range map[string]struct {
		spec   workload.Spec
		chatty bool
	}{
		"gets and sets":          {spec: small},
		"noreply is ignored":     {spec: small, chatty: true},
		"values fill the socket": {spec: workload.Spec{Keys: 3, Sizes: workload.Size(workload.MaxValueBytes), SetPercent: 70, KeysPerGet: 1}},
		"btree":                  {spec: workload.Spec{Keys: 2, Sizes: workload.Size(32), SetPercent: 30, KeysPerGet: 20, Needs: workload.Btrees}},
	} {
		t.Run(name, func(t *testing.T) {
			target := Target{(&fake.Server{Chatty: c.chatty}).Start(t), patience}
			r, err := fillAndRun(t, target, c.spec, Plan{Depth: 8, Duration: 10 * time.Millisecond})
			must.Succeed(t, err)
			if r.Requests < 4*8 || r.Requests%8 != 0 || r.Hits == 0 || r.Misses != 0 || r.Latency.TotalCount() != r.Requests {
				t.Errorf("%d requests, %d hits, %d misses, %d latencies", r.Requests, r.Hits, r.Misses, r.Latency.TotalCount())
			}
		})
	}
}

func TestWrongServersFail(t *testing.T) {
	replace := func(old, with string) func([]byte) []byte {
		return func(reply []byte) []byte { return bytes.Replace(reply, []byte(old), []byte(with), 1) }
	}
	onHit := func(alter func([]byte) []byte) func([]byte) []byte {
		return func(reply []byte) []byte {
			if bytes.HasPrefix(reply, []byte("VALUE")) {
				return alter(reply)
			}
			return reply
		}
	}
	for name, c := range map[string]struct {
		alter func([]byte) []byte
		want  string
	}{
		"data":    {onHit(func(r []byte) []byte { r[len(r)-8]++; return r }), "is not what was stored"},
		"key":     {replace("bench:0", "bench:1"), `got "VALUE bench:1`},
		"flags":   {replace(" 0 ", " 1 "), "wrong reply"},
		"refusal": {replace("STORED", "SERVER_ERROR out of memory"), `got "SERVER_ERROR out of memory\r\n", want "STORED\r\n"`},
		"miss":    {onHit(func([]byte) []byte { return []byte("END\r\n") }), `got "END\r\n", want "VALUE`},
		"surplus": {onHit(func(r []byte) []byte { return append(r, "END\r\n"...) }), "wrong reply"},
		"hang-up": {onHit(func([]byte) []byte { return nil }), "closed a connection"},
	} {
		t.Run(name, func(t *testing.T) {
			target := Target{(&fake.Server{Alter: c.alter}).Start(t), patience}
			_, err := fillAndRun(t, target, small, Plan{Depth: 1, Duration: patience})
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %s", err, c.want)
			}
		})
	}
}

func TestSilenceEndsARun(t *testing.T) {
	target := Target{(&fake.Server{Alter: func([]byte) []byte { return []byte{} }}).Start(t), patience}
	pool, err := target.Open(t.Context(), 1, 1, small.Mix)
	must.Succeed(t, err)
	defer pool.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := pool.Run(ctx, Plan{Depth: 1}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
	pool.loops[0].timeout = 10 * time.Millisecond
	if _, err := pool.Run(t.Context(), Plan{Depth: 1}); err == nil || !strings.Contains(err.Error(), "no reply") {
		t.Errorf("timed out: got %v", err)
	}
}

// The server answers nothing until every request has been issued, which only an
// open loop survives. The median request was then due half a run earlier.
func TestFixedRateCountsTheWaitBehindAStall(t *testing.T) {
	const requests, duration = 200, 100 * time.Millisecond
	allIssued := make(chan struct{})
	target := Target{(&fake.Server{Alter: func(r []byte) []byte { <-allIssued; return r }}).Start(t), patience}
	mix, issued := workload.Spec{Keys: 1, Sizes: workload.Size(1), SetPercent: 100}.Mix(0, 1), 0
	pool, err := target.Open(t.Context(), 2, 1, func(int, int) workload.Source {
		return func(e *workload.Exchange) bool {
			if want := time.Duration(issued) * duration / requests; (e.Due - want).Abs() > time.Microsecond {
				t.Errorf("request %d is due at %v, want %v", issued, e.Due, want)
			}
			issued++
			if issued == requests {
				close(allIssued)
			}
			return mix(e)
		}
	})
	must.Succeed(t, err)
	defer pool.Close()
	r, err := pool.Run(t.Context(), Plan{Rate: requests / duration.Seconds(), Duration: duration})
	must.Succeed(t, err)
	if median := Micros(r.Latency, 50); r.Requests != requests || median < 49_000 {
		t.Errorf("%d requests with a median of %v microseconds", r.Requests, median)
	}
}

func TestLookAsideCountsFirstSightsOnly(t *testing.T) {
	trace := workload.Trace{Keys: 150}
	for i := range 1000 {
		trace.Requests = append(trace.Requests, uint32(i/2%150)) // Repeats fall within a batch too.
	}
	replay := workload.LookAside{Trace: trace, Sizes: workload.Size(10)}
	if _, err := (Target{(&fake.Server{}).Start(t), patience}).Send(t.Context(), replay.Next); err != nil {
		t.Fatal(err)
	}
	if got := replay.MissRatio(); got != 0.15 {
		t.Errorf("miss ratio %v, want 0.15", got)
	}
}

func TestUnixSocket(t *testing.T) {
	listener, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	must.Succeed(t, err)
	defer listener.Close()
	go (&fake.Server{}).Serve(listener)
	r, err := fillAndRun(t, Target{listener.Addr().String(), patience}, small, Plan{Rate: 1000, Duration: 20 * time.Millisecond})
	if err != nil || r.Requests != 20 {
		t.Errorf("%d requests, %v", r.Requests, err)
	}
}

func FuzzStats(f *testing.F) {
	f.Add("STAT pid 1\r\nSTAT rusage_user 1.5\r\nSTAT rusage_system 0.25\r\nEND\r\n")
	f.Add("STAT rusage_user NaN\r\nSTAT rusage_system 1e300\r\nSTAT \r\nERROR\r\n")
	f.Fuzz(func(t *testing.T, reply string) {
		lines, err := readLines(strings.NewReader(reply))
		if err == nil && len(lines) == 0 || cpuInStats(lines) < 0 {
			t.Errorf("%q gave %q, %v", reply, lines, cpuInStats(lines))
		}
	})
}
