package report

func (r *Report) group() {
	if r.source.Group == nil {
		return
	}
	status := r.source.Group.Status()
	r.add("repl_group", r.source.Config.Cluster.Group)
	r.add("repl_role", status.Role)
	if status.Master != "" {
		r.add("repl_master", status.Master)
	}
	r.add("repl_term", status.Term)
	r.add("repl_writable", choose(status.Writable, 1, 0))
	r.add("repl_replicas", status.Replicas)
	r.add("repl_lag_bytes", status.LagBytes)
	r.add("repl_full_copies", status.Copies)
}
