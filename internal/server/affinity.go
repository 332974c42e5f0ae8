package server

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// workerCPUs lists the CPUs that the process may use, or none if workers may run on any.
func (s *Server) workerCPUs() ([]int, error) {
	if !s.config.PinWorkers {
		return nil, nil
	}
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// onCPU makes run keep to one thread, and that thread to one CPU. The runtime
// never clones a locked thread, so no other inherits the restriction.
func (s *Server) onCPU(cpu int, run func() error) func() error {
	return func() error {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var before, one unix.CPUSet
		one.Set(cpu)
		err := unix.SchedGetaffinity(0, &before)
		if err == nil {
			err = unix.SchedSetaffinity(0, &one)
		}
		if err != nil {
			s.Hub.Log.Warn().Err(err).Int("cpu", cpu).Msg("cannot pin a worker")
			return run()
		}
		// The thread goes back to the runtime as it came.
		defer func() { _ = unix.SchedSetaffinity(0, &before) }()
		return run()
	}
}
