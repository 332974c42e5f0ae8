package report

import "github.com/quiver-cache/quiver/internal/wire/keytext"

func (r *Report) scrub() {
	run, status := r.source.Cache.Jobs.Scrub()
	r.add("scrubber:status", choose(run.Running, "running", "stopped"))
	if !run.Began.IsZero() {
		r.add("scrubber:run_mode", choose(status.Stale, "scrub stale", "scrub"))
		r.add("scrubber:last_run", run.Seconds(r.source.Hub.Clock()))
		r.add("scrubber:visited", status.Visited)
		r.add("scrubber:cleaned", status.Cleaned)
	}
}

func (r *Report) dump() {
	run, status := r.source.Cache.Jobs.Dump()
	r.add("dumper:status", choose(run.Running, "running", "stopped"))
	r.add("dumper:success", !run.Ended.IsZero() && run.Err == nil)
	if !run.Began.IsZero() {
		r.add("dumper:mode", "key")
		r.add("dumper:last_run", run.Seconds(r.source.Hub.Clock()))
		r.add("dumper:dumped", status.Dumped)
		r.add("dumper:prefix", keytext.Word([]byte(status.Prefix)))
		r.add("dumper:filepath", keytext.Word([]byte(status.Path)))
	}
}
