package process

import (
	"os"
	"os/signal"
	"syscall"
)

// Signals delivers the signals that the server answers. Each kind has its own
// channel, so that a burst of reloads cannot crowd out a stop.
type Signals struct {
	// Stop receives SIGTERM, SIGINT and SIGUSR1.
	Stop <-chan os.Signal
	// Reload receives SIGHUP.
	Reload <-chan os.Signal
}

// CatchSignals takes over those signals for the rest of the process's life.
func CatchSignals() Signals {
	stop, reload := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1)
	signal.Notify(reload, syscall.SIGHUP)
	// Go would otherwise end the process when the reader of its log goes away.
	signal.Ignore(syscall.SIGPIPE)
	return Signals{Stop: stop, Reload: reload}
}
