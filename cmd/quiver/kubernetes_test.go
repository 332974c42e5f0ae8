//go:build integration

package main

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// startPod runs the example's command line, and returns once its readiness probe passes.
// A loopback address stands for the pod's network, and so for "every interface".
func startPod(t *testing.T, ip, port, zooKeeper string) *quivertest.Server {
	args, env := pod(t, ip)
	_, metricsPort, _ := net.SplitHostPort(zktest.FreeAddr(t))
	metrics := net.JoinHostPort(ip, metricsPort)
	args[slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--metrics=") })] = "--metrics=" + metrics
	s := quivertest.Prepare(t, args...)
	s.Env = slices.Concat(s.Env, env, []string{"QUIVER_LISTEN=" + ip, "QUIVER_PORT=" + port, "QUIVER_ZOOKEEPER=" + zooKeeper})
	s.Start()
	probe := "http://" + metrics + find(t, example, `readinessProbe:\s+httpGet: {path: (\S+),`)
	wait.Until(t, "the pod is ready", func() bool {
		response := must.Get(http.Get(probe))
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
	return s
}

func TestARollingUpdateOfTheKubernetesExampleKeepsEveryKey(t *testing.T) {
	const replicas, keys = 3, 300
	zooKeeper := zktest.Start(t).Addr
	_, port, _ := net.SplitHostPort(zktest.FreeAddr(t))
	var pods []*quivertest.Server
	add := func() { pods = append(pods, startPod(t, fmt.Sprint("127.0.1.", 1+len(pods)), port, zooKeeper)) }
	forEachKey := func(s *quivertest.Server, request, want string) {
		conn := must.Get(textconn.Dialer{Timeout: wait.Timeout}.Dial(t.Context(), s.Addr))
		defer conn.Close()
		for key := range keys {
			must.Succeed(t, conn.Expect(fmt.Sprintf(request, key), want))
		}
	}
	for range replicas {
		add()
	}
	forEachKey(pods[0], "set k%d 0 0 1\r\nx", "STORED")
	for old := range replicas {
		add()
		pods[old].Stop()
		for _, s := range pods[old+1:] {
			forEachKey(s, "mg k%d s", "HD s1")
		}
	}
}
