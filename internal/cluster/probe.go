package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/layout"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// In a probe each side sends a statusHead, the asker first. Then the one with the higher
// revision sends its layout, after the length as a big-endian uint32.
const (
	statusPurpose = "status"
	probeTimeout  = time.Second
	// maxAskers bounds the probes that are answered at once.
	maxAskers = 256
)

type statusHead struct {
	Version layout.Version
	Serving bool
}

// probe asks a node for its status, and tells the machine.
func (k *keeper) probe(node layout.Node) {
	ctx, cancel := context.WithTimeout(k.life, probeTimeout)
	defer cancel()
	var report layout.Report
	conn, err := k.access.Dial(ctx, node.Addr, node.Hostname, statusPurpose, probeTimeout)
	switch refusal, _ := errors.AsType[*textconn.ReplyError](err); {
	case errors.Is(err, syscall.ECONNREFUSED):
		report.Outcome = layout.Refused
	case refusal != nil && refusal.Reply == protocol.PeerStarting:
		report.Outcome = layout.Starting
	case err == nil:
		defer conn.Close()
		if theirs, err := k.exchangeStatus(conn, true); err == nil {
			report = layout.Report{Outcome: layout.Answered, Version: theirs.Version, Serving: theirs.Serving}
		}
	}
	k.call(func(now time.Duration) { k.machine.Probed(now, node.Addr, report) })
}

// acceptProbe never waits.
func (k *keeper) acceptProbe(conn io.ReadWriteCloser) {
	go func() {
		defer conn.Close()
		defer k.askers.Add(-1)
		if k.askers.Add(1) <= maxAskers {
			defer time.AfterFunc(probeTimeout, func() { _ = conn.Close() }).Stop()
			_, _ = k.exchangeStatus(conn, false) // The asker takes silence for an answer.
		}
	}()
}

func (k *keeper) exchangeStatus(conn io.ReadWriter, asking bool) (theirs statusHead, err error) {
	if !asking {
		if err := binary.Read(conn, binary.BigEndian, &theirs); err != nil {
			return theirs, err
		}
	}
	// Under the lock, so that the answer is never older than a mark whose time has begun to run.
	k.mu.Lock()
	report, own := k.machine.Report(), k.machine.Layout()
	k.mu.Unlock()
	err = binary.Write(conn, binary.BigEndian, statusHead{report.Version, report.Serving})
	if err == nil && asking {
		err = binary.Read(conn, binary.BigEndian, &theirs)
	}
	switch {
	case err != nil:
	case own.Revision > theirs.Version.Revision:
		data := own.Encode()
		_, err = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...))
	case own.Revision < theirs.Version.Revision:
		var newer *layout.Layout
		if newer, err = readLayout(conn); err == nil {
			k.call(func(now time.Duration) { k.machine.Learn(now, newer) })
		}
	}
	return theirs, err
}

func readLayout(source io.Reader) (*layout.Layout, error) {
	var length uint32
	if err := binary.Read(source, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if length > layout.MaxBytes {
		return nil, fmt.Errorf("a layout of %d bytes is too long", length)
	}
	data := make([]byte, length)
	if _, err := io.ReadFull(source, data); err != nil {
		return nil, err
	}
	return layout.Parse(data)
}
