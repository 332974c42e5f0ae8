package report

import "github.com/quiver-cache/quiver/internal/config"

// arcusNames has Arcus's names for figures that Quiver reports under memcached's.
// They are stats of the Arcus dialect only, and have no metrics of their own.
var arcusNames = map[string]string{
	"max_connections":      "limit_maxconns",
	"rejected_connections": "reject_connections",
	"auth_cmds":            "cmd_auth",
}

func (r *Report) inArcusDialect() bool { return r.source.Config.Dialect == config.Arcus }

// addFigure adds a figure, and in the Arcus dialect its other name too.
func (r *Report) addFigure(name string, value int64) {
	r.add(name, value)
	if alias := arcusNames[name]; alias != "" && r.inArcusDialect() {
		r.add(alias, value)
	}
}

// arcusGeneral adds the figures that only Arcus has.
func (r *Report) arcusGeneral(now *Totals) {
	// Arcus counts its listeners in curr_connections, and dashboards subtract this. Quiver counts only clients.
	r.add("daemon_connections", 0)
	r.add("engine_malloced", now.Engine.UsedBytes)
	r.add("stat_prefixes", r.source.Hub.Detail.Len())
}
