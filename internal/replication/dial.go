package replication

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/quiver-cache/quiver/internal/auth"
	"github.com/quiver-cache/quiver/internal/certs"
)

// dialer reaches a master as this node expects to be reached itself. Nothing in
// ZooKeeper can talk it out of TLS.
type dialer struct {
	// certs is nil without TLS, and account if there are no logins.
	certs   *certs.Store
	account *auth.Account
}

func (d *dialer) dial(ctx context.Context, master seat, timeout time.Duration) (net.Conn, error) {
	plain := &net.Dialer{Timeout: timeout}
	if d.certs == nil {
		return plain.DialContext(ctx, "tcp", master.Addr)
	}
	ip, _, _ := net.SplitHostPort(master.Addr)
	return (&tls.Dialer{NetDialer: plain, Config: d.certs.PeerConfig(ip, master.Hostname)}).DialContext(ctx, "tcp", master.Addr)
}

// login returns the command that logs in, or nothing. A server that wants no
// login takes it for a store, so the item is born expired, in either dialect.
func (d *dialer) login() string {
	if d.account == nil {
		return ""
	}
	token := d.account.Token()
	return fmt.Sprintf("set replica-login 0 -2 %d\r\n%s\r\n", len(token), token)
}
