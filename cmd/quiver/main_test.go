package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

func TestCommandLinesOfCommonDeployments(t *testing.T) {
	for name, line := range map[string]string{
		"Debian":  "-m 64 -p -1 -u nobody -l 127.0.0.1 -P memcached.pid",
		"RHEL":    "-p -1 -u nobody -m 64 -c 1024 -l 127.0.0.1",
		"Docker":  "-p -1",
		"Compose": "memcached -p -1 --memory-limit=96",
		"Ansible": "-p -1 -u nobody -m 64 -c 1024 -l 127.0.0.1 >> memcached.log 2>&1",
		"Bitnami": "-u nobody -p -1 -v -m 128 -c 100 -t 2 -I 2m",
		"Loki":    "'-m 8192' --extended=modern,track_sizes '-I 5m' '-c 1000' -v '-u nobody' '-p -1'",
		"Arcus":   "-E lib/default_engine.so -X lib/syslog_logger.so -X lib/ascii_scrub.so -v -R5 -U 0 -D: -b 8192 -m100 -p -1 -c 1000 -t 6 -o 60",
	} {
		t.Run(name, func(t *testing.T) {
			prepare(t, must.Get(shellquote.Split(line))...).start().expect("set k 0 0 1\r\nv", "STORED")
		})
	}
}

func TestAFailedStartIsOneLineAndAnExitCode(t *testing.T) {
	busy := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer busy.Close()
	type failure struct {
		line, want string
		code       int
	}
	failures := []failure{
		{"--no\nsuch", "unknown option", 1},
		{"-m lots", "--memory-limit", 64},
		{"-o ext_path=f", "FILE:SIZE", 64},
		{"--flash none/f:1g", "cannot use flash", 64},
		{"-Y no\nfile", "credentials file", 64},
		{"-Z -o ssl_chain_cert=none", "ssl_chain_cert none", 64},
		{"--dump-dir none", "--dump-dir", 64},
		{"-l " + busy.Addr().String(), "address already in use", 71},
	}
	if os.Geteuid() == 0 {
		failures = append(failures, failure{"-u no-such-user", "no-such-user", 67})
	}
	for _, f := range failures {
		for _, prefix := range []string{"-p -1 ", "-p -1 -d "} {
			q := prepare(t, strings.Split(prefix+f.line, " ")...)
			q.Launch()
			if code, out := q.Wait(), q.Log(); code != f.code || !strings.Contains(out, f.want) || strings.Count(out, "\n") != 1 {
				t.Errorf("%q: code %d and %q, want %d and one line with %q", prefix+f.line, code, out, f.code, f.want)
			}
		}
	}
}

func TestInformationalFlags(t *testing.T) {
	for flag, want := range map[string]string{"-h": "--memory-limit", "-V": "quiver ", "-i": "licence"} {
		if out, err := prepare(t, flag).Output(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v, output %q", flag, err, out)
		}
	}
}

func TestUnderMemcachedsNameTheFirstLineIsMemcacheds(t *testing.T) {
	for line, want := range map[string]string{
		"/usr/bin/memcached -h": `^memcached 1\.6\.\d+\nquiver \S+\nUsage`,
		"memcached-debug -h":    `^memcached 1\.6\.\d+\n`,
		"memcached -V":          `^memcached 1\.6\.\d+\n$`,
		"/memcached/quiver -V":  `^quiver \S+\n$`,
	} {
		q := prepare(t)
		q.Args = strings.Fields(line)
		if out, err := q.Output(); err != nil || !regexp.MustCompile(want).Match(out) {
			t.Errorf("%s: %v, output %.80q", line, err, out)
		}
	}
}

func TestAStopSignalExitsCleanly(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1} {
		q := prepare(t, "-p", "-1", "-P", "pid").start()
		if got := q.read("pid"); got != strconv.Itoa(q.Process.Pid) {
			t.Errorf("pid file %q, want %d", got, q.Process.Pid)
		}
		must.Succeed(t, q.Process.Signal(signal))
		q.AwaitLog("stopping")
		if code := q.Wait(); code != 0 {
			t.Errorf("%v: exit code %d", signal, code)
		}
		if _, err := os.Stat(q.path("pid")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%v: the pid file remains", signal)
		}
	}
}

func TestHangupReloadsUsers(t *testing.T) {
	q := prepare(t, "-p", "-1", "-Y", "users")
	q.writeUsers("a:1")
	q.start()
	for _, step := range []struct{ file, logged, admitted, refused string }{
		{"broken", "keeping the earlier users", "a 1", "b 2"},
		{"b:2", "reloaded the users", "b 2", "a 1"},
	} {
		q.writeUsers(step.file)
		must.Succeed(t, q.Process.Signal(syscall.SIGHUP))
		q.AwaitLog(step.logged)
		q.expect("set k 0 0 3\r\n"+step.admitted, "STORED")
		q.expect("set k 0 0 3\r\n"+step.refused, "CLIENT_ERROR authentication failure")
	}
}

func TestAnEditOfTheUsersNeedsNoSignal(t *testing.T) {
	q := prepare(t, "-p", "-1", "-Y", "users")
	q.writeUsers("a:1")
	q.start()
	q.writeUsers("b@" + must.Get(os.Hostname()) + ":2")
	q.AwaitLog("reloaded the users")
	q.expect("set k 0 0 3\r\nb 2", "STORED")
	q.expect("set k 0 0 3\r\na 1", "CLIENT_ERROR authentication failure")
}

func TestALimitAboveTheMachinesMemoryGetsAWarning(t *testing.T) {
	var machine unix.Sysinfo_t
	must.Succeed(t, unix.Sysinfo(&machine))
	above := uint64(machine.Totalram)*uint64(machine.Unit)>>20 + 1 //nolint:unconvert // Totalram is narrower on 32-bit machines.
	for limit, want := range map[uint64]bool{2: false, above: true} {
		// This engine reserves nothing, whatever the system's rule for overcommitting.
		q := prepare(t, "-p", "-1", "-E", "simple", "-m", fmt.Sprint(limit))
		warned := strings.Contains(q.Start().Log(), "may be killed")
		q.expect("version", "VERSION")
		if warned != want {
			t.Errorf("-m %d: warned %v", limit, warned)
		}
	}
}

func TestADaemonListensWhenItsParentExits(t *testing.T) {
	q := prepare(t, "-d", "-p", "-1", "-P", "pid")
	q.Env, q.WaitDelay = append(q.Env, "MEMCACHED_PORT_FILENAME=ports"), wait.Timeout
	// This also waits for the daemon to let go of the output.
	out, err := q.CombinedOutput()
	if pid, err := os.ReadFile(q.path("pid")); err == nil {
		defer func() {
			must.Succeed(t, syscall.Kill(must.Get(strconv.Atoi(strings.TrimSpace(string(pid)))), syscall.SIGKILL))
		}()
	}
	if err != nil || !strings.Contains(string(out), "loopback only") {
		t.Fatalf("%v, output %q", err, out)
	}
	q.Addr = "127.0.0.1:" + strings.Fields(q.read("ports"))[2]
	q.expect("version", "VERSION ")
	if pid := must.Get(strconv.Atoi(q.read("pid"))); must.Get(unix.Getsid(pid)) != pid {
		t.Error("the daemon has no session of its own")
	}
}

func TestUnixSocketHasItsModeAndIsReplaced(t *testing.T) {
	q := prepare(t, "-s", "socket", "-a", "666")
	stale := must.Get(net.ListenUnix("unix", &net.UnixAddr{Name: q.path("socket")}))
	stale.SetUnlinkOnClose(false)
	must.Succeed(t, stale.Close())
	q.start()
	if mode := must.Get(os.Stat(q.path("socket"))).Mode().Perm(); mode != 0o666 {
		t.Errorf("mode %o", mode)
	}
	q.Addr = q.path("socket")
	q.expect("version", "VERSION 1.6.")
}

func TestEveryThreadRunsAsTheRightUser(t *testing.T) {
	// -u takes effect only for root.
	want := must.Get(user.Current())
	if os.Geteuid() == 0 {
		want = must.Get(user.Lookup("nobody"))
	}
	q := prepare(t, "-p", "-1", "-u", "nobody", "-t", "3").start()
	threads := must.Get(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", q.Process.Pid)))
	if len(threads) < 2 {
		t.Fatalf("threads: %v", threads)
	}
	for _, thread := range threads {
		status := string(must.Get(os.ReadFile(thread)))
		if !strings.Contains(status, "Uid:"+strings.Repeat("\t"+want.Uid, 4)+"\n") {
			t.Errorf("%s does not belong to %s:\n%s", thread, want.Username, status)
		}
	}
}

func TestLockingMemoryDoesNotFaultItIn(t *testing.T) {
	q := prepare(t, "-p", "-1", "-k", "-m", "1024").start()
	q.expect("set k 0 0 1\r\nv", "STORED")
	statm := strings.Fields(string(must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/statm", q.Process.Pid)))))
	if resident := must.Get(strconv.Atoi(statm[1])) * os.Getpagesize(); resident > 512<<20 {
		t.Errorf("%d bytes are resident", resident)
	}
}

func TestSystemdHearsOfReadinessAndStopping(t *testing.T) {
	q := prepare(t, "-p", "-1")
	systemd := must.Get(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: q.path("notify")}))
	defer systemd.Close()
	must.Succeed(t, systemd.SetDeadline(time.Now().Add(wait.Timeout)))
	q.Env = append(q.Env, "NOTIFY_SOCKET="+q.path("notify"))
	must.Succeed(t, q.start().Process.Signal(syscall.SIGTERM))
	for _, want := range []string{fmt.Sprint("READY=1\nMAINPID=", q.Process.Pid), "STOPPING=1"} {
		message := make([]byte, 100)
		if n, err := systemd.Read(message); err != nil || string(message[:n]) != want {
			t.Fatalf("message %q (%v), want %q", message, err, want)
		}
	}
}
