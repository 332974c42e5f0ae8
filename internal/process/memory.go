package process

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// AvailableMemory returns the most memory that the process can have, and whose
// limit that is: the machine's, or its control group's.
func AvailableMemory() (bytes int64, owner string) {
	bytes = math.MaxInt64
	// An error means that there is no limit, or none that can be read.
	if limit, err := memlimit.FromSystem(); err == nil && limit < uint64(bytes) {
		bytes, owner = int64(limit), "the machine"
	}
	if limit, err := memlimit.FromCgroup(); err == nil && limit < uint64(bytes) {
		bytes, owner = int64(limit), "the cgroup"
	}
	return bytes, owner
}
