package report

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/internal/process/version"
)

func (r *Report) general() {
	server := r.Server
	clock := server.Clock()
	r.add("pid", os.Getpid())
	// Dashboards divide by the uptime, so it counts the second that has begun.
	r.add("uptime", int64(clock.Sub(server.Started).Seconds())+1)
	r.add("time", clock.Unix())
	r.add("version", r.Dialect.Version)
	r.add("quiver_version", version.String())
	r.add("pointer_size", strconv.IntSize)
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &usage) == nil {
		r.add("rusage_user", fmt.Sprintf("%d.%06d", usage.Utime.Sec, usage.Utime.Usec))
		r.add("rusage_system", fmt.Sprintf("%d.%06d", usage.Stime.Sec, usage.Stime.Usec))
	}
	r.add("threads", len(server.Workers))
	if server.Certs != nil {
		r.add("time_since_server_cert_refresh", max(int64(clock.Sub(server.Certs.LastRefresh()).Seconds()), 0))
	}
	base, now := server.SinceReset()
	for _, figure := range Figures() {
		value := figure.Read(now)
		if figure.Kind == Counter {
			value -= figure.Read(base)
		}
		r.addFigure(figure.Name, value)
	}
	if r.inArcusDialect() {
		r.arcusGeneral(now)
	}
	r.group()
	r.add("curr_prefixes", now.Engine.Prefixes)
}
