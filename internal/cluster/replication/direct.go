package replication

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/reactor"
)

// directSocket is a replica's end of a link without TLS. It stays out of Go's poller, which
// would wake up to three threads for each batch while a client waits for its confirmation.
type directSocket struct{ socket reactor.Socket }

func (d directSocket) Read(space []byte) (int, error) {
	for {
		if !d.socket.AwaitBriefly(reactor.Readable) {
			if err := d.socket.Await(reactor.Readable); err != nil {
				return 0, err
			}
		}
		if n, err := d.socket.Read(nil, space); !errors.Is(err, reactor.ErrWouldBlock) {
			return n, err
		}
	}
}

func (d directSocket) Write(data []byte) (sent int, err error) {
	for sent < len(data) && err == nil {
		var n int
		if n, err = d.socket.Write([][]byte{data[sent:]}); errors.Is(err, reactor.ErrWouldBlock) {
			err = d.socket.Await(reactor.Writable)
		}
		sent += n
	}
	return sent, err
}

// openDirect returns the fastest way to use a connection that has nothing buffered. The end of ctx
// fails the calls that wait. The caller calls release after that, once it makes no more.
func openDirect(ctx context.Context, conn *textconn.Conn) (in io.Reader, out io.Writer, release func()) {
	tcp, plain := conn.Socket().(*net.TCPConn)
	if !plain {
		return conn, conn, conn.Close
	}
	var d directSocket
	var failure error
	raw, err := tcp.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { d.socket, failure = reactor.Socket(fd).Duplicate() })
	}
	if err != nil || failure != nil {
		return conn, conn, conn.Close
	}
	conn.Close()
	var ending sync.WaitGroup
	ending.Go(func() {
		<-ctx.Done()
		_ = d.socket.Shutdown() // It fails if the peer has reset the connection.
	})
	return bufio.NewReaderSize(d, batchBytes), d, func() {
		ending.Wait()
		_ = d.socket.Close()
	}
}
