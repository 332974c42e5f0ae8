package process

import (
	"context"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
)

// NotifyBusy asks systemd for another minute to finish starting or stopping.
func NotifyBusy() error {
	_, err := daemon.SdNotify(false, "EXTEND_TIMEOUT_USEC=60000000")
	return err
}

// UntilStop returns a context that a stop signal ends. The signal stays in
// signals.Stop, where it may have been waiting already.
func UntilStop(signals Signals) (context.Context, context.CancelFunc) {
	ctx, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1)
	if len(signals.Stop) > 0 {
		cancel()
	}
	return ctx, cancel
}
