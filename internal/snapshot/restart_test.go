package snapshot_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/internal/snapshot"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func TestMain(m *testing.M) { quivertest.Main(m) }

// talk returns all the replies to some lines, on one line.
func talk(t *testing.T, server *quivertest.Server, lines ...string) string {
	t.Helper()
	conn := texttest.Dial(t, server.Addr)
	defer conn.Close()
	conn.Send(strings.Join(lines, "\r\n") + "\r\nquit\r\n")
	replies, _ := io.ReadAll(conn) // A shutdown may reset the connection.
	return strings.Join(strings.Fields(string(replies)), " ")
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got %.300q, want %.300q", got, want)
	}
}

func fill(t *testing.T, server *quivertest.Server, items int, value string) {
	lines := make([]string, items)
	for n := range lines {
		lines[n] = fmt.Sprintf("set k%d 0 0 %d noreply\r\n%s", n, len(value), value)
	}
	expect(t, talk(t, server, lines...), "")
}

func TestEveryGracefulStopSavesButACrashDoesNot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cache")
	server := quivertest.Start(t, "-e", path, "-A")
	talk(t, server, "set k 5 0 1", "v", "set count 0 0 1", "0", "bop insert tree 1 0x0F 1 create 3 0 10", "e", "set p:gone 0 0 1", "v", "flush_prefix p")
	reads := []string{"gets k p:gone", "bop get tree 0..9", "getattr tree maxcount"}
	want := talk(t, server, reads...)
	for i, next := range []struct {
		stop  syscall.Signal
		flags []string
	}{
		{0, []string{"--memory-file", path, "-t", "1"}},
		{syscall.SIGTERM, []string{"--snapshot", path, "-E", "simple"}},
		{syscall.SIGINT, []string{"--snapshot", path, "--dialect", "arcus", "-m", "8"}},
		{syscall.SIGUSR1, []string{"-e", path}},
	} {
		if next.stop == 0 {
			talk(t, server, "shutdown")
		}
		_ = server.Process.Signal(next.stop) // After shutdown it may be gone.
		if code := server.Wait(); code != 0 {
			t.Fatalf("exit %d after signal %d", code, next.stop)
		}
		server = quivertest.Start(t, next.flags...)
		expect(t, talk(t, server, reads...), want)
		expect(t, talk(t, server, "incr count 1"), fmt.Sprint(i+1))
	}
	server.Kill()
	expect(t, talk(t, quivertest.Start(t, "-e", path), "get k"), "END")
}

// A save's temporary file exists from its start to its rename, so finding one
// after the kill proves that the kill landed inside the save.
func TestAKillDuringASaveLeavesAllOrNothing(t *testing.T) {
	const items, wanted, mostRounds = 10_000, 3, 40
	path := filepath.Join(t.TempDir(), "cache")
	partial := func() bool {
		names, _ := filepath.Glob(path + ".saving.*")
		for _, name := range names {
			if info, err := os.Stat(name); err == nil && info.Size() > 0 {
				return true
			}
		}
		return false
	}
	saved := func() bool {
		_, err := os.Stat(path)
		return err == nil
	}
	server, inside := quivertest.Start(t, "-e", path), 0
	for round := 0; inside < wanted; round++ {
		if round == mostRounds {
			t.Fatalf("only %d of %d kills landed inside a save", inside, round)
		}
		value := strings.Repeat(fmt.Sprint(round%10), 2000)
		fill(t, server, items, value)
		must.Succeed(t, server.Process.Signal(syscall.SIGTERM))
		// The first kill comes just after the rename. It leaves an older snapshot for the others to get wrong.
		for deadline := time.Now().Add(time.Minute); !saved() && (round == 0 || !partial()); {
			if time.Now().After(deadline) {
				t.Fatal("the save did not begin")
			}
		}
		server.Kill()
		interrupted := partial()
		server = quivertest.Start(t, "-e", path)
		if interrupted {
			inside++
			server.AwaitLog("there is no snapshot")
			expect(t, talk(t, server, "mg k7 v"), "EN")
			expect(t, fmt.Sprint(partial()), "false")
		} else {
			server.AwaitLog(fmt.Sprintf(`"items":%d,`, items))
			expect(t, talk(t, server, "mg k7 v"), "VA 2000 "+value)
		}
	}
}

func TestASaveThatFindsNoRoomFailsClearly(t *testing.T) {
	dir := t.TempDir()
	server := quivertest.Start(t, "-e", dir+"/cache")
	fill(t, server, 100, strings.Repeat("v", 2000))
	must.Succeed(t, unix.Prlimit(server.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 100_000, Max: 100_000}, nil))
	must.Succeed(t, server.Process.Signal(syscall.SIGTERM))
	expect(t, fmt.Sprint(server.Wait()), "71")
	server.AwaitLog("the cache was not saved to " + dir + "/cache: write")
	left, _ := filepath.Glob(dir + "/*")
	expect(t, fmt.Sprint(left), "["+dir+"/cache.lock]")
}

func TestAStartThatFailsOrIsStoppedKeepsTheSnapshot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cache")
	first := quivertest.Start(t, "-e", path)
	fill(t, first, 1, "v")
	fails := func(code, message string, args ...string) {
		t.Helper()
		server := quivertest.Prepare(t, args...)
		server.Launch()
		expect(t, fmt.Sprint(server.Wait()), code)
		server.AwaitLog(message)
	}
	fails("64", "another server is using", "-p", "-1", "-e", path)
	fails("64", "no such file or directory", "-p", "-1", "-e", path+".d/cache")
	first.Stop()

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	defer taken.Close()
	fails("71", "cannot listen", "-l", taken.Addr().String(), "-e", path)

	saving, err := snapshot.Open(t.Context(), path, snapshot.Options{})
	must.Succeed(t, err)
	saving.Stopping()
	waiting := quivertest.Prepare(t, "-p", "-1", "-e", path)
	waiting.Launch()
	waiting.AwaitLog("waiting for the last server to save")
	waiting.Stop()
	saving.Close()
	expect(t, talk(t, quivertest.Start(t, "-e", path), "mg k0 v"), "VA 1 v")
}

func TestMemcachedsOwnFileIsLeftBeside(t *testing.T) {
	path := filepath.Join(t.TempDir(), "memory")
	must.Succeed(t, os.WriteFile(path, make([]byte, 1<<20), 0o600))
	server := quivertest.Start(t, "-e", path)
	server.AwaitLog(path + ".refused.1")
	expect(t, talk(t, server, "add k 0 0 1", "v"), "STORED")
}
