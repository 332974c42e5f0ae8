package workload

import (
	"math"
	"math/rand/v2"
)

// picker draws numbers below n, number k with a weight of 1/(k+1)^exponent.
//
// It uses Hörmann and Derflinger's rejection-inversion, which needs no table.
// The standard library's Zipf refuses exponents up to 1, which are usual for caches.
type picker struct {
	random    *rand.Rand
	n         int
	exponent  float64
	low, high float64 // The range of the integral from which to draw.
	squeeze   float64 // A draw this close to its rank needs no further test.
}

func newPicker(random *rand.Rand, n int, exponent float64) *picker {
	p := &picker{random: random, n: n, exponent: exponent}
	p.low, p.high = p.integral(1.5)-1, p.integral(float64(n)+0.5)
	p.squeeze = 2 - p.inverse(p.integral(2.5)-math.Pow(2, -exponent))
	return p
}

func (p *picker) next() int {
	if p.exponent == 0 {
		return p.random.IntN(p.n)
	}
	for {
		area := p.low + p.random.Float64()*(p.high-p.low)
		x := p.inverse(area)
		rank := min(max(math.Floor(x+0.5), 1), float64(p.n))
		if rank-x <= p.squeeze || area >= p.integral(rank+0.5)-math.Pow(rank, -p.exponent) {
			return int(rank) - 1
		}
	}
}

// integral is the area under the weights from 1 to x.
func (p *picker) integral(x float64) float64 {
	if p.exponent == 1 {
		return math.Log(x)
	}
	return math.Expm1((1-p.exponent)*math.Log(x)) / (1 - p.exponent)
}

func (p *picker) inverse(area float64) float64 {
	if p.exponent == 1 {
		return math.Exp(area)
	}
	return math.Exp(math.Log1p(area*(1-p.exponent)) / (1 - p.exponent))
}
