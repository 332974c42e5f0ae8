package cluster

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

func TestHeartbeat(t *testing.T) {
	const s, horizon = time.Second, time.Hour
	for name, c := range map[string]struct {
		beats    []time.Duration // How long each takes, in a cycle.
		failStop time.Duration
		stopsAt  time.Duration
	}{
		"quick":                 {[]time.Duration{0}, 60 * s, horizon},
		"slow but in time":      {[]time.Duration{9 * s}, 60 * s, horizon},
		"stuck":                 {[]time.Duration{0, 2 * horizon}, 60 * s, 3*s + 70*s},
		"stuck, no fail-stop":   {[]time.Duration{2 * horizon}, 0, horizon},
		"failures add up":       {[]time.Duration{25 * s}, 60 * s, 3*(25*s+3*s) + 10*s},
		"a good beat forgives":  {[]time.Duration{65 * s, 0}, 60 * s, horizon},
		"the limit is the same": {[]time.Duration{15 * s}, 10 * s, 18*s + 10*s},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), horizon)
				defer cancel()
				beats := 0
				h := newHeartbeat(zerolog.Nop(), func() {
					beats++
					select {
					case <-time.After(c.beats[(beats-1)%len(c.beats)]):
					case <-ctx.Done():
					}
				})
				h.failStop = c.failStop
				start := time.Now()
				err := h.run(ctx)
				if took := time.Since(start); took != c.stopsAt || errors.Is(err, ErrStuck) != (c.stopsAt < horizon) {
					t.Errorf("ended after %v with %v, want after %v", took, err, c.stopsAt)
				}
			})
		})
	}
}
