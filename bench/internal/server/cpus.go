package server

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const maxCPUs = 1024 // The size of unix.CPUSet.

// CPUs is a list of processors' numbers.
type CPUs []int

// AllowedCPUs returns the processors on which this process may run.
func AllowedCPUs() (cpus CPUs, err error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, fmt.Errorf("read the CPU affinity: %w", err)
	}
	for cpu := range maxCPUs {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// Set reads a list such as "0-3,8". With String and Type it makes CPUs a flag.
func (c *CPUs) Set(text string) error {
	var chosen [maxCPUs]bool
	for span := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(strings.TrimSpace(from))
		last, errLast := strconv.Atoi(strings.TrimSpace(to))
		if errFirst != nil || errLast != nil || last < first || last >= maxCPUs {
			return errors.New("want a list of CPUs such as 0-3,8")
		}
		for cpu := first; cpu <= last; cpu++ {
			chosen[cpu] = true
		}
	}
	*c = nil
	for cpu, isChosen := range chosen {
		if isChosen {
			*c = append(*c, cpu)
		}
	}
	return nil
}

func (c CPUs) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int(c)), "[]"), " ", ",")
}

// Type names the flag's value in help.
func (CPUs) Type() string { return "list" }

func (c CPUs) pinThread(id int) error {
	var set unix.CPUSet
	for _, cpu := range c {
		set.Set(cpu)
	}
	if err := unix.SchedSetaffinity(id, &set); err != nil {
		return fmt.Errorf("pin to CPUs %v: %w", c, err)
	}
	return nil
}

// PinSelf moves every thread of this process; threads made later inherit the setting.
func (c CPUs) PinSelf() error {
	threads, err := procfs.AllThreads(os.Getpid())
	if err != nil {
		return err
	}
	for _, thread := range threads {
		if err := c.pinThread(thread.PID); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}
