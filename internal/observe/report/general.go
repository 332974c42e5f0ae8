package report

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/internal/process/version"
)

func (r *Report) general() {
	source := r.source
	clock := source.Hub.Clock()
	r.add("pid", os.Getpid())
	// Dashboards divide by the uptime, so it counts the second that has begun.
	r.add("uptime", int64(clock.Sub(source.Hub.Started).Seconds())+1)
	r.add("time", clock.Unix())
	r.add("version", r.session.Dialect.Version)
	r.add("quiver_version", version.String())
	r.add("pointer_size", strconv.IntSize)
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &usage) == nil {
		r.add("rusage_user", fmt.Sprintf("%d.%06d", usage.Utime.Sec, usage.Utime.Usec))
		r.add("rusage_system", fmt.Sprintf("%d.%06d", usage.Stime.Sec, usage.Stime.Usec))
	}
	r.add("threads", len(source.Loops))
	if source.Certs != nil {
		r.add("time_since_server_cert_refresh", max(int64(clock.Sub(source.Certs.LastRefresh()).Seconds()), 0))
	}
	base, now := r.sinceReset()
	for _, figure := range Figures() {
		r.addFigure(figure.Name, figure.since(base, now))
	}
	r.flash(base, now)
	r.estimate()
	if r.inArcusDialect() {
		r.arcusGeneral(now)
	}
	r.ownership()
	r.group()
	r.add("curr_prefixes", now.Engine.Prefixes)
}
