// Package workload writes requests and checks their replies. It does no I/O.
//
// A key and its value are functions of a number, so a reply can be checked
// byte for byte with no record of what was stored, on any connection.
package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
)

const (
	// KeyBytes is the length of every key, except in the mixed workload.
	KeyBytes = 20
	// MaxValueBytes bounds a value.
	MaxValueBytes = 1 << 20
	// MaxKeys bounds a key space, and leaves numbers above it for other uses.
	MaxKeys = 1_000_000_000

	// lifetime is the seconds that an item lives, in the workloads where it expires.
	lifetime = "3600"

	keyPrefix = "bench:"
	absentKey = keyPrefix + "absent"
	// valueStarts is a prime, and small enough that values stay in the CPU's cache.
	valueStarts = 65521
)

// noise is incompressible, so that no server gains by compressing values.
var noise = func() []byte {
	b := make([]byte, valueStarts+MaxValueBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // It never fails.
	return b
}()

func value(id, size int) []byte {
	start := id % valueStarts * 257 % valueStarts
	return noise[start : start+size]
}

// Key returns the key that has a number.
func Key(id int) string { return string(appendKey(nil, id)) }

func appendKey(b []byte, id int) []byte {
	return overwriteZeros(append(b, keyPrefix+"00000000000000"...), id)
}

// overwriteZeros writes a number over the zeros that end b.
func overwriteZeros(b []byte, id int) []byte {
	for i, rest := len(b)-1, uint64(id); rest > 0; i, rest = i-1, rest/10 {
		b[i] = '0' + byte(rest%10)
	}
	return b
}

func appendInt(b []byte, n int) []byte { return strconv.AppendInt(b, int64(n), 10) }

// Sizes gives each key a fixed value size, spread evenly on a logarithmic scale.
type Sizes struct{ steps []step }

// A step is a size, and the end of a VALUE line that announces it.
type step struct {
	bytes   int
	lineEnd string
}

func newStep(bytes int) step { return step{bytes, fmt.Sprintf(" 0 %d\r\n", bytes)} }

// SizeRange returns sizes from least to most bytes.
func SizeRange(least, most int) Sizes {
	if least == most {
		return Size(least)
	}
	steps := make([]step, 1024)
	for i := range steps {
		share := float64(i) / float64(len(steps)-1)
		steps[i] = newStep(int(math.Round(float64(least) * math.Pow(float64(most)/float64(least), share))))
	}
	return Sizes{steps}
}

// Size returns one size for all keys.
func Size(bytes int) Sizes { return Sizes{[]step{newStep(bytes)}} }

// ParseSizes reads "100" or "32-1024".
func ParseSizes(text string) (Sizes, error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	least, errLeast := strconv.Atoi(strings.TrimSpace(from))
	most, errMost := strconv.Atoi(strings.TrimSpace(to))
	if errLeast != nil || errMost != nil || least < 1 || most < least || most > MaxValueBytes {
		return Sizes{}, fmt.Errorf("value size %q: want bytes from 1 to %d, as in 100 or 32-1024", text, MaxValueBytes)
	}
	return SizeRange(least, most), nil
}

// Of returns the size of a key's value.
func (s Sizes) Of(id int) int { return s.step(id).bytes }

// step hashes the key, to untie size from popularity.
func (s Sizes) step(id int) *step {
	return &s.steps[int(uint64(id)*0x9e3779b97f4a7c15>>40)&(len(s.steps)-1)]
}

// Max returns the largest size.
func (s Sizes) Max() int { return s.steps[len(s.steps)-1].bytes }

func (s Sizes) String() string {
	if len(s.steps) == 1 {
		return strconv.Itoa(s.Max())
	}
	return fmt.Sprintf("%d-%d", s.steps[0].bytes, s.Max())
}
