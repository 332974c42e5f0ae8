package report

func (r *Report) zooKeeper([][]byte) error {
	cluster := r.source.Cluster
	if cluster == nil {
		return ErrUnknown
	}
	r.add("zk_libversion", "go-zookeeper")
	r.add("zk_timeout", cluster.Timeout().Milliseconds())
	r.add("zk_failstop", choose(cluster.FailStop(), "on", "off"))
	r.add("zk_connected", cluster.Connected())
	r.add("zk_ready", cluster.Ready())
	if service := cluster.Service(); service != "" {
		r.add("zk_service", service)
	}
	r.add("zk_shard_key", choose(r.source.Config.Cluster.ShardKey, "on", "off"))
	return nil
}
