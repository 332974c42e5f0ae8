package replication_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
)

// firstWrite repeats a set until it is not redirected, and returns the reply.
func firstWrite(ctx context.Context, addr string) (reply string, err error) {
	for err == nil && (reply == "" || strings.HasPrefix(reply, "REPL_SLAVE ")) {
		var conn net.Conn
		if conn, err = new(net.Dialer).DialContext(ctx, "tcp", addr); err != nil {
			break
		}
		if _, err = io.WriteString(conn, set("k", "v")+"\r\n"); err == nil {
			reply, err = bufio.NewReader(conn).ReadString('\n')
		}
		_ = conn.Close()
	}
	return reply, err
}

// The Java client fails every call in flight at one SERVER_ERROR.
func TestASuccessorTakesTheWritesThatItHeld(t *testing.T) {
	master, replica, _ := newPair(t, func(cfg *config.Config) { cfg.Workers = 8 })
	for range 3 {
		var writers sync.WaitGroup
		t.Cleanup(writers.Wait)
		for range 4 {
			writers.Go(func() {
				if reply, err := firstWrite(t.Context(), replica.Addr()); reply != "STORED\r\n" {
					t.Errorf("a write to the successor got %q, %v", reply, err)
				}
			})
		}
		master.handOver(replica)
		writers.Wait()
		master, replica = replica, master
	}
}
