package stats

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Column is one of the counts that "stats detail" keeps for a prefix.
type Column uint8

// The columns of key-value commands. Memcached has only the first four.
const (
	ColumnGets Column = iota
	ColumnGetHits
	ColumnSets
	ColumnDeletes
	ColumnIncrements
	ColumnDecrements

	// NoColumn stands for an outcome that has none.
	NoColumn Column = 54
)

// ColumnNames is indexed by Column.
var ColumnNames = [NoColumn]string(strings.Fields(`get hit set del inc dec
	lcs lis lih lds ldh lgs lgh  scs sis sih sds sdh sgs sgh ses seh  mcs mis mih mus muh mds mdh mgs mgh
	bcs bis bih bus buh bds bdh bps bph bms bmh bgs bgh bns bnh  pfs pfh pgs pgh gps gph  gas sas`))

func column(name string) Column {
	if i := slices.Index(ColumnNames[:], name); i >= 0 {
		return Column(i)
	}
	return NoColumn
}

// Row is the counts of one prefix.
type Row [NoColumn]uint64

const (
	// DetailShards is the number of parts in which a Detail is read.
	DetailShards = 128
	// These bound a Detail to about 12 MiB, whatever keys clients invent.
	prefixesPerShard = 128
	maxPrefixBytes   = 250
)

var detailSeed = maphash.MakeSeed()

// Detail counts commands by prefix. It is safe for concurrent use.
type Detail struct {
	shards  [DetailShards]detailShard
	dropped atomic.Int64
}

type detailShard struct {
	mu   sync.Mutex
	rows map[string]*Row
}

func (d *Detail) lock(prefix []byte) *detailShard {
	shard := &d.shards[maphash.Bytes(detailSeed, prefix)%DetailShards]
	shard.mu.Lock()
	return shard
}

// Count adds one to each of two columns of a prefix. Either may be NoColumn.
func (d *Detail) Count(prefix []byte, calls, hits Column) {
	shard := d.lock(prefix)
	defer shard.mu.Unlock()
	row := shard.rows[string(prefix)]
	if row == nil {
		if len(shard.rows) == prefixesPerShard || len(prefix) > maxPrefixBytes {
			d.dropped.Add(1)
			return
		}
		row = new(Row)
		if shard.rows == nil {
			shard.rows = map[string]*Row{}
		}
		shard.rows[string(prefix)] = row
	}
	for _, c := range [...]Column{calls, hits} {
		if c != NoColumn {
			row[c]++
		}
	}
}

// Dropped returns the number of commands whose prefix found no room.
func (d *Detail) Dropped() int64 { return d.dropped.Load() }

// Row returns the counts of a prefix, if it has any.
func (d *Detail) Row(prefix []byte) (Row, bool) {
	shard := d.lock(prefix)
	defer shard.mu.Unlock()
	if row := shard.rows[string(prefix)]; row != nil {
		return *row, true
	}
	return Row{}, false
}

// Prefixes lists the prefixes of one shard, in order.
func (d *Detail) Prefixes(shard int) (prefixes []string) {
	s := &d.shards[shard]
	s.mu.Lock()
	for prefix := range s.rows {
		prefixes = append(prefixes, prefix)
	}
	s.mu.Unlock()
	slices.Sort(prefixes)
	return prefixes
}

// Len returns how many prefixes have counts.
func (d *Detail) Len() (n int) {
	for i := range d.shards {
		shard := &d.shards[i]
		shard.mu.Lock()
		n += len(shard.rows)
		shard.mu.Unlock()
	}
	return n
}

// Forget drops the counts of a prefix.
func (d *Detail) Forget(prefix []byte) {
	shard := d.lock(prefix)
	defer shard.mu.Unlock()
	delete(shard.rows, string(prefix))
}

// Clear drops all counts.
func (d *Detail) Clear() {
	for i := range d.shards {
		shard := &d.shards[i]
		shard.mu.Lock()
		shard.rows = nil
		shard.mu.Unlock()
	}
}
