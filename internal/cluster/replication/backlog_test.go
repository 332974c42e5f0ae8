package replication

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
)

const testBacklogBytes = 16 * blockBytes

func testBacklog() *backlog {
	return newBacklog(make([]byte, testBacklogBytes+maxChangeBytes(testBacklogBytes)), testBacklogBytes)
}

func (b *backlog) write(record []byte) {
	if space, position := b.reserve(len(record)); space != nil {
		b.commit(position, len(append(space, record...)))
	}
}

// numbered is a record that says who wrote it, when, and how long it is.
func numbered(writer, serial, size int) []byte {
	record := binary.BigEndian.AppendUint32(nil, uint32(size))
	record = binary.BigEndian.AppendUint32(append(record, byte(writer)), uint32(serial))
	return append(record, bytes.Repeat([]byte{byte(serial)}, size-len(record))...)
}

func drain(t *testing.T, r *reader, dst []byte) []byte {
	t.Helper()
	for limit := r.backlog.head.Load(); r.position.Load() < limit; runtime.Gosched() {
		var err error
		if dst, err = r.read(dst, limit); err != nil {
			t.Fatal(err)
		}
	}
	return dst
}

func TestConcurrentWritesArriveWholeAndInOrder(t *testing.T) {
	const writers, each = 4, 3000
	b := testBacklog()
	r := b.newReader()
	var running sync.WaitGroup
	defer running.Wait()
	for writer := range writers {
		running.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(writer)))
			for serial := range each {
				for b.head.Load()-r.position.Load() > testBacklogBytes/4 && !t.Failed() {
					runtime.Gosched()
				}
				size := 9 + random.IntN(300)
				if serial%500 == 0 {
					size += 2 * blockBytes
				}
				b.write(numbered(writer, serial, size))
			}
		})
	}
	var next [writers]int
	for got := 0; got < writers*each; runtime.Gosched() {
		for data := drain(t, r, nil); len(data) > 0; got++ {
			size, writer := int(binary.BigEndian.Uint32(data)), int(data[4])
			if !bytes.Equal(data[:size], numbered(writer, next[writer], size)) {
				t.Fatalf("record %d of writer %d is damaged or out of order", next[writer], writer)
			}
			next[writer]++
			data = data[size:]
		}
	}
}

func TestOnlyTheSlowReaderIsCutOff(t *testing.T) {
	b := testBacklog()
	fast, slow := b.newReader(), b.newReader()
	if b.newReader() != nil {
		t.Fatal("a third reader was admitted")
	}
	for serial := range 5 * testBacklogBytes / 1000 {
		record := numbered(0, serial, 1000)
		b.write(record)
		if !bytes.Equal(drain(t, fast, nil), record) {
			t.Fatalf("record %d is damaged", serial)
		}
	}
	if _, err := slow.read(nil, b.head.Load()); !errors.Is(err, errBehind) {
		t.Errorf("the slow reader got %v", err)
	}
	if b.newReader() == nil {
		t.Error("the slow reader's place is still taken")
	}
}

func TestAWriterNeverWaitsForAReaderThatIsCopying(t *testing.T) {
	b := testBacklog()
	r := b.newReader()
	first := numbered(0, 7, 1000)
	b.write(first)
	r.copying.Lock()
	for serial := range 2 * testBacklogBytes / 1000 {
		b.write(numbered(1, serial, 1000))
	}
	if !bytes.HasPrefix(b.memory, first) {
		t.Error("what the reader was copying has been overwritten")
	}
	r.copying.Unlock()
	if !r.lost() {
		t.Error("the reader may go on")
	}
}

func TestAnUnfinishedWriteHoldsReadersBack(t *testing.T) {
	b := testBacklog()
	r := b.newReader()
	b.head.Add(100) // Reserved, and not yet copied.
	b.write(numbered(0, 0, 100))
	if data, err := r.read(nil, b.head.Load()); len(data) > 0 || err != nil {
		t.Fatalf("read %d bytes, %v", len(data), err)
	}
	r.close()
	for range 2 * testBacklogBytes / 1000 {
		b.write(numbered(0, 0, 1000))
	}
	if !b.broken.Load() {
		t.Error("the ring came round onto a writer")
	}
}
