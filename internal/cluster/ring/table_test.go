package ring

import (
	"fmt"
	"math"
	"testing"
)

func TestTablesAgreeWithTheirRings(t *testing.T) {
	var members []string
	before := New(nil, true)
	for n := range 12 {
		members = append(members, fmt.Sprintf("10.0.0.%d:11211", n))
		r := New(members, true)
		table := r.Table()
		moves := Combine(before.Table(), table, func(from, to string) [2]string { return [2]string{from, to} })
		for i := range 3000 {
			key := fmt.Sprintf("user:{%d}:%d", i, n)
			at := Position([]byte(key), true)
			if got, want := moves.At(at), [2]string{before.Owner(key), r.Owner(key)}; got != want || table.At(at) != want[1] {
				t.Fatalf("%d members: %s moves %v, want %v", n+1, key, got, want)
			}
		}
		for _, at := range []func(uint32) string{table.At, table.Index().At} {
			for i, arc := range table {
				if at(arc.End) != arc.Value || at(arc.End+1) != table[(i+1)%len(table)].Value {
					t.Fatalf("%d members: the edge of arc %d is misplaced", n+1, i)
				}
			}
		}
		sum := 0.0
		for _, share := range table.Shares() {
			sum += share
		}
		if math.Abs(sum-1) > 1e-9 {
			t.Fatalf("the shares add up to %v", sum)
		}
		before = r
	}
}
