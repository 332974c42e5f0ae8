package cluster

import (
	"bytes"
	"encoding/binary"
	"os"
	"testing"

	"github.com/quiver-cache/quiver/internal/cluster/layout"
)

// FuzzReadLayout requires that only a whole layout of a bounded length is taken from a peer.
func FuzzReadLayout(f *testing.F) {
	golden, err := os.ReadFile("layout/testdata/layout-1.json")
	if err != nil {
		f.Fatal(err)
	}
	whole := append(binary.BigEndian.AppendUint32(nil, uint32(len(golden))), golden...)
	if _, err := readLayout(bytes.NewReader(whole)); err != nil {
		f.Fatal(err)
	}
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := readLayout(bytes.NewReader(data)); err == nil {
			if length := int(binary.BigEndian.Uint32(data)); length > min(layout.MaxBytes, len(data)-4) {
				t.Errorf("it took a layout of %d bytes from %d", length, len(data))
			}
		}
	})
}
