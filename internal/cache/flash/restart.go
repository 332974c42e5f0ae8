package flash

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

// A snapshot has the stubs, and records of the kind FlashRegions. Their numbers are the
// seal, the salt, the size of a region and the number of their first. Their data has, for
// each region, its sequence in 8 bytes and where its records end in 4.

const (
	entryBytes       = 8 + 4
	entriesPerRecord = engine.MaxKeyBytes / entryBytes
)

// Seal puts the files on the disk, and returns what a snapshot needs to find its values
// there again. The tier must have been stopped.
func (t *Tier) Seal() (controls []record.Control, err error) {
	seal := rand.Uint64() | 1
	for i, file := range t.options.Files {
		// The records must be on the disk before the seal that vouches for them.
		if err := file.Sync(); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
		if err := t.writeHeader(i, seal); err != nil {
			return nil, err
		}
	}
	for first := 0; first < len(t.regions); first += entriesPerRecord {
		c := record.Control{Kind: record.FlashRegions, Numbers: [4]uint64{seal, t.salt, uint64(t.regionBytes), uint64(first)}}
		for i := first; i < min(first+entriesPerRecord, len(t.regions)); i++ {
			c.Data = le.AppendUint32(le.AppendUint64(c.Data, t.regions[i].sequence.Load()), uint32(t.regions[i].filled.Load()))
		}
		controls = append(controls, c)
	}
	return controls, nil
}

func (t *Tier) writeHeader(i int, seal uint64) error {
	file := t.options.Files[i]
	_, err := file.WriteAt(t.header(i, seal), 0)
	if err == nil {
		err = file.Sync()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	return nil
}

// Resume takes one of Seal's records, in their order and before Start. After an error the files start empty.
func (t *Tier) Resume(c *record.Control) error {
	seal, salt, regionBytes, first := c.Numbers[0], c.Numbers[1], c.Numbers[2], c.Numbers[3]
	if first != uint64(t.resumed) || t.resumed == len(t.regions) || len(c.Data)%entryBytes != 0 {
		return errors.New("its regions are out of order")
	}
	if first == 0 {
		if err := t.checkSeal(seal); err != nil {
			return err
		}
	}
	if regionBytes != uint64(t.regionBytes) || len(c.Data)/entryBytes > len(t.regions)-t.resumed {
		return errors.New("it was saved with other files")
	}
	for entry := range slices.Chunk(c.Data, entryBytes) {
		r, filled := &t.regions[t.resumed], int64(le.Uint32(entry[8:]))
		if filled > int64(t.regionBytes) {
			return errors.New("a region is longer than it can be")
		}
		r.sequence.Store(le.Uint64(entry))
		r.filled.Store(filled)
		t.resumed++
	}
	t.salt = salt
	return nil
}

func (t *Tier) checkSeal(seal uint64) error {
	for i, file := range t.options.Files {
		header := make([]byte, headerBytes)
		if seal == 0 || file.Read([][]byte{header}, 0, true) != nil || !bytes.Equal(header, t.header(i, seal)) {
			return fmt.Errorf("%s is not as it was when the snapshot was saved, or has another size", file.Name)
		}
	}
	return nil
}

// Holds reports whether the files have been resumed, and may have a stub's record.
// It refuses an item that is too large to move under the present limits, since reads keep no room for it.
func (t *Tier) Holds(item *engine.Item) bool {
	if t.resumed < len(t.regions) || numberOf(item.At) >= len(t.regions) || item.Value.Len <= engine.MaxCounterBytes {
		return false
	}
	if len(item.Key)+item.Value.Len > t.link.MaxBytes {
		return false
	}
	r, offset := t.regionOf(item.At), offsetOf(item.At)
	return item.At == locationOf(r, offset) && offset >= headerBytes &&
		int64(offset+overheadBytes+len(item.Key)+item.Value.Len) <= r.filled.Load()
}

// unseal parts the files from every snapshot, since they are about to change.
func (t *Tier) unseal() error {
	resumed := t.resumed == len(t.regions)
	if !resumed {
		t.salt = rand.Uint64()
	}
	for i, file := range t.options.Files {
		if !resumed {
			if err := file.Truncate(0); err != nil {
				return fmt.Errorf("%s: %w", file.Name, err)
			}
		}
		if err := t.writeHeader(i, 0); err != nil {
			return err
		}
	}
	return nil
}
