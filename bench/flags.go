package bench

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/quiver-cache/quiver/bench/internal/workload"
)

const (
	maxConnections = 100_000
	maxDepth       = 10_000
	maxRate        = 100_000_000
	maxMiB         = 1 << 20
	maxThreads     = 1024
)

// flags declares options together with their limits.
type flags struct {
	*pflag.FlagSet
	// checks run in order after parsing. They may also complete a setting.
	checks []func() error
}

func (f *flags) then(check func() error) { f.checks = append(f.checks, check) }

func (f *flags) check() error {
	for _, check := range f.checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func within[T int | float64 | time.Duration](name string, v, least, most T) error {
	if v >= least && v <= most {
		return nil
	}
	return fmt.Errorf("--%s is %v, but must be from %v to %v", name, v, least, most)
}

func (f *flags) number(p *int, name string, value, least, most int, usage string) {
	f.IntVar(p, name, value, usage)
	f.then(func() error { return within(name, *p, least, most) })
}

func (f *flags) duration(p *time.Duration, name string, value time.Duration, usage string) {
	f.DurationVar(p, name, value, usage)
	f.then(func() error { return within(name, *p, time.Millisecond, time.Hour) })
}

// numbers declares a list of positive numbers, which ends up sorted and without repeats.
func (f *flags) numbers(p *[]int, name string, value []int, most int, usage string) {
	f.IntSliceVar(p, name, value, usage)
	f.then(func() error {
		*p = slices.Compact(slices.Sorted(slices.Values(*p)))
		for _, v := range *p {
			if err := within(name, v, 1, most); err != nil {
				return err
			}
		}
		return nil
	})
}

// choices declares a list of names, which ends up in the order of all.
func (f *flags) choices(p *[]string, name string, value, all []string, usage string) {
	f.StringSliceVar(p, name, value, usage+": "+strings.Join(all, ", "))
	f.then(func() error {
		chosen := map[string]bool{}
		for _, v := range *p {
			v = strings.TrimSpace(v)
			if !slices.Contains(all, v) {
				return fmt.Errorf("--%s has no %q: choose from %s", name, v, strings.Join(all, ", "))
			}
			chosen[v] = true
		}
		if len(chosen) == 0 {
			return fmt.Errorf("--%s is empty: choose from %s", name, strings.Join(all, ", "))
		}
		*p = slices.DeleteFunc(slices.Clone(all), func(v string) bool { return !chosen[v] })
		return nil
	})
}

// shape declares the flags that alter a workload, and returns a function that
// gives a standard workload with those alterations.
func (f *flags) shape() func(name string) (workload.Spec, error) {
	numbers := []struct {
		name, usage string
		least, most int
		field       func(*workload.Spec) *int
	}{
		{"connections", "connections", 1, maxConnections, func(s *workload.Spec) *int { return &s.Connections }},
		{"depth", "requests in flight on each connection", 1, maxDepth, func(s *workload.Spec) *int { return &s.Depth }},
		{"keys", "distinct keys, or trees", 1, workload.MaxKeys, func(s *workload.Spec) *int { return &s.Keys }},
		{"sets", "percentage of requests that write", 0, 100, func(s *workload.Spec) *int { return &s.SetPercent }},
		{"multiget", "keys in each get, or elements in each range", 1, 1000, func(s *workload.Spec) *int { return &s.KeysPerGet }},
	}
	const byWorkload = " (default: the workload's)"
	given := make([]int, len(numbers))
	for i, n := range numbers {
		f.IntVar(&given[i], n.name, 0, n.usage+byWorkload)
	}
	sizes := f.String("value-size", "", "`bytes` in a value, as 100 or 32-1024"+byWorkload)
	zipf := f.Float64("zipf", 0, "`exponent` of the keys' popularity, such as 0.99 (default: uniform)")
	f.then(func() error { return within("zipf", *zipf, 0, 5) })

	return func(name string) (workload.Spec, error) {
		spec, err := workload.Named(name)
		if err != nil {
			return spec, err
		}
		for i, n := range numbers {
			if f.Changed(n.name) {
				if err := within(n.name, given[i], n.least, n.most); err != nil {
					return spec, err
				}
				*n.field(&spec) = given[i]
			}
		}
		if f.Changed("value-size") {
			if spec.Sizes, err = workload.ParseSizes(*sizes); err != nil {
				return spec, err
			}
		}
		spec.Zipf = *zipf
		return spec, spec.Check()
	}
}
