package dispatch

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

const patience = 30 * time.Second

// rig is a running dispatcher whose workers are the test.
type rig struct {
	*Dispatcher
	t        *testing.T
	endpoint *Endpoint
	queues   []*Queue
	woken    chan int
}

func start(t *testing.T, limit int, refusal string, encrypted bool) *rig {
	r := &rig{t: t, woken: make(chan int, 100)}
	var err error
	r.endpoint, err = ListenTCP(netip.MustParseAddrPort("127.0.0.1:0"), 64)
	must.Succeed(t, err)
	r.endpoint.Encrypted = encrypted
	for i := range 3 {
		r.queues = append(r.queues, NewQueue(func() { r.woken <- i }))
	}
	r.Dispatcher, err = New(Config{Endpoints: []*Endpoint{r.endpoint}, Queues: r.queues, MaxConnections: limit, Refusal: refusal, Log: zerolog.Nop()})
	must.Succeed(t, err)
	ran := make(chan error, 1)
	go func() { ran <- r.Run() }()
	t.Cleanup(func() { must.Succeed(t, errors.Join(r.Stop(), <-ran)) })
	return r
}

func (r *rig) dial() net.Conn {
	conn, err := net.Dial("tcp", r.endpoint.Addr().String())
	must.Succeed(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	must.Succeed(r.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// take waits for the one job that is on its way.
func (r *rig) take() (worker int, job Job) {
	r.t.Helper()
	select {
	case worker = <-r.woken:
		r.queues[worker].Drain(func(queued Job) { job = queued })
	case <-time.After(patience):
		r.t.Fatal("no connection was handed over")
	}
	return worker, job
}

func (r *rig) awaitPaused(paused bool) {
	r.t.Helper()
	wait.Until(r.t, fmt.Sprint("paused is ", paused), func() bool { return r.Stats().Paused == paused })
}

func (r *rig) expectAll(conn net.Conn, want string) {
	r.t.Helper()
	if got, err := io.ReadAll(conn); string(got) != want || err != nil {
		r.t.Errorf("the client got %q, %v; want %q", got, err, want)
	}
}

func TestSocketsGoRoundRobinReadyForUse(t *testing.T) {
	r := start(t, 10, "full", false)
	for i := range 7 {
		conn := r.dial()
		worker, job := r.take()
		fd := int(job.Socket)
		status, err1 := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		flags, err2 := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		noDelay, err3 := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY)
		must.Succeed(t, errors.Join(err1, err2, err3))
		if worker != i%3 || job.Peer.String() != conn.LocalAddr().String() || status&unix.O_NONBLOCK == 0 || flags&unix.FD_CLOEXEC == 0 || noDelay == 0 {
			t.Errorf("connection %d: worker %d, peer %v, status %#x, flags %#x, nodelay %d", i, worker, job.Peer, status, flags, noDelay)
		}
		job.Drop()
	}
	if got := r.Stats(); got != (Stats{Limit: 10, Accepted: 7}) {
		t.Errorf("%+v", got)
	}
}

func TestSurplusClientsAreTold(t *testing.T) {
	r := start(t, 1, "full", false)
	r.dial()
	_, first := r.take()
	r.expectAll(r.dial(), "full")
	r.SetLimit(2)
	r.dial()
	_, second := r.take()
	if got := r.Stats(); got != (Stats{Open: 2, Limit: 2, Accepted: 2, Refused: 1}) {
		t.Errorf("%+v", got)
	}
	first.Drop()
	second.Drop()
}

func TestSurplusClientsWait(t *testing.T) {
	r := start(t, 1, "", false)
	r.dial()
	_, first := r.take()
	waiting := r.dial()
	if r.awaitPaused(true); len(r.woken) > 0 {
		t.Fatal("a connection beyond the limit was accepted")
	}
	first.Drop()
	_, second := r.take()
	if second.Peer.String() != waiting.LocalAddr().String() {
		t.Errorf("accepted %v", second.Peer)
	}
	second.Drop()
	r.awaitPaused(false)
}

func TestFewSurplusClientsGetAHandshake(t *testing.T) {
	r := start(t, 0, "full", true)
	for range 2 {
		var jobs []Job
		for range maxRefusing {
			r.dial()
			_, job := r.take()
			jobs = append(jobs, job)
		}
		r.expectAll(r.dial(), "")
		for _, job := range jobs {
			job.Drop()
			if job.Refusal != "full" || r.Stats().Open != 0 {
				t.Errorf("refusal %q, %+v", job.Refusal, r.Stats())
			}
		}
	}
}

func TestRunningOutOfDescriptorsOnlyPauses(t *testing.T) {
	r := start(t, 10, "full", false)
	client, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must.Succeed(t, err)
	defer unix.Close(client)
	var limit unix.Rlimit
	must.Succeed(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	restore := func() { must.Succeed(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }
	defer restore()
	must.Succeed(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}))
	_ = unix.Connect(client, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: r.endpoint.Addr().(*net.TCPAddr).Port})
	r.awaitPaused(true)
	restore()
	_, job := r.take()
	job.Drop()
	if r.awaitPaused(false); r.Stats().Pauses != 1 {
		t.Errorf("%+v", r.Stats())
	}
}

func TestAStoppedWorkersClientIsClosed(t *testing.T) {
	r := start(t, 10, "full", false)
	r.queues[0].Close()
	if r.expectAll(r.dial(), ""); r.Stats().Open != 0 {
		t.Errorf("%+v", r.Stats())
	}
}

func TestAQueueKeepsOrderUntilItsLastDrain(t *testing.T) {
	var ran []int
	q := NewQueue(func() {})
	note := func(n int) Job { return Job{Run: func() { ran = append(ran, n) }} }
	q.Push(Job{Run: func() { q.Push(note(2)) }})
	q.Push(note(1))
	q.Drain(func(job Job) { job.Run() })
	q.Close()
	pushed := q.Push(note(3))
	if q.Drain(func(job Job) { job.Run() }); pushed || !slices.Equal(ran, []int{1, 2}) {
		t.Errorf("ran %v, and a closed queue took a job: %t", ran, pushed)
	}
}

func TestAUnixSocketReplacesOnlyADeadOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	first, err := ListenUnix(path, 0o766, 8)
	must.Succeed(t, err)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o766 {
		t.Errorf("%v, %v", info, err)
	}
	if _, err := ListenUnix(path, 0o700, 8); !errors.Is(err, unix.EADDRINUSE) {
		t.Errorf("over a live socket: %v", err)
	}
	first.Close()
	second, err := ListenUnix(path, 0o700, 8)
	must.Succeed(t, err)
	second.Close()
	must.Succeed(t, errors.Join(os.Remove(path), os.WriteFile(path, nil, 0o600)))
	if _, err := ListenUnix(path, 0o700, 8); !errors.Is(err, unix.EADDRINUSE) {
		t.Errorf("over a file: %v", err)
	}
}
