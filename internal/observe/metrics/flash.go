package metrics

import "github.com/quiver-cache/quiver/internal/observe/report"

// flashFamilies have no samples without flash.
func flashFamilies() (all []family) {
	for _, figure := range report.FlashFigures() {
		all = append(all, family{figure.Metric, figure.Help, kinds[figure.Kind], nil, func(s *report.Source, now *report.Totals, emit emitter) {
			if s.Cache.Flash() != nil {
				emit(float64(figure.Read(now)))
			}
		}})
	}
	return all
}
