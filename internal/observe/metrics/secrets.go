package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// WatchReloads serves whether the last reload of a secret has failed. Call it once for each secret.
func (e *Endpoint) WatchReloads(secret string, failed func() bool) {
	e.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "quiver_last_reload_failed", ConstLabels: prometheus.Labels{"secret": secret},
		Help: "1 from a failed reload until one succeeds, for each secret in use: certificates, users or group_login.",
	}, func() float64 { return oneIf(failed()) }))
}

// WatchExpiry serves when the server's certificate expires. Call it once.
func (e *Endpoint) WatchExpiry(expiry func() time.Time) {
	e.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "quiver_certificate_expiry_timestamp_seconds",
		Help: "With TLS, the earliest expiry in the server's certificate chain, as a Unix time.",
	}, func() float64 { return float64(expiry().Unix()) }))
}
