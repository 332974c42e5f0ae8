package replication

import (
	"context"
	"net"
	"time"

	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/security/certs"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// dialer reaches a master with the security of this node's own listener, so that
// nothing written to ZooKeeper can turn TLS off.
type dialer struct {
	// certs is nil without TLS, and account if there are no logins.
	certs   *certs.Store
	account *auth.Account
}

func (d *dialer) dial(ctx context.Context, master seat, timeout time.Duration) (*textconn.Conn, error) {
	peer := textconn.Dialer{Timeout: timeout, LoginHint: "give this node --group-login"}
	if d.certs != nil {
		ip, _, _ := net.SplitHostPort(master.Addr)
		peer.TLS = d.certs.PeerConfig(ip, master.Hostname)
	}
	if d.account != nil {
		peer.Token = d.account.Token()
	}
	return peer.Dial(ctx, master.Addr)
}
