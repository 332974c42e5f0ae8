package server

import (
	"time"

	"github.com/quiver-cache/quiver/internal/process"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/security/certs"
)

// editPollInterval makes an edit of a password file take effect within half a second.
const editPollInterval = 250 * time.Millisecond

func (n *node) loadSecrets() (err error) {
	if n.cfg.AuthFile != "" {
		n.usersFile = auth.Watch(n.cfg.AuthFile)
		n.users, err = auth.Load(n.cfg.AuthFile)
	}
	if err == nil && n.cfg.Cluster.LoginFile != "" {
		n.accountFile = auth.Watch(n.cfg.Cluster.LoginFile)
		n.account, err = auth.LoadAccount(n.cfg.Cluster.LoginFile)
	}
	if err == nil && n.cfg.TLS.Enabled {
		n.certs, err = certs.Load(n.cfg.TLS)
	}
	if err != nil {
		return process.WithExitCode(process.ExitUsage, err)
	}
	return nil
}

// keepSecretsCurrent reloads everything on SIGHUP, and a password file when it is
// edited. It runs until the process exits.
func (n *node) keepSecretsCurrent(signals process.Signals) {
	var polls <-chan time.Time
	if n.users != nil || n.account != nil {
		polls = time.Tick(editPollInterval)
	}
	for {
		hangup := false
		select {
		case <-signals.Reload:
			hangup = true
		case <-polls:
		}
		if n.account != nil && (hangup || n.accountFile.Edited()) {
			n.reloadAccount()
		}
		if n.users != nil && (hangup || n.usersFile.Edited()) {
			n.reloadUsers()
		}
		if n.certs != nil && hangup {
			n.reloadCerts()
		}
	}
}

// exportReloads adds the password files to the metrics. The certificates keep their
// own record, since a client's command reloads them too.
func (n *node) exportReloads() {
	endpoint := n.server.metrics
	if endpoint != nil && n.users != nil {
		endpoint.WatchReloads("users", n.usersFailed.Load)
	}
	if endpoint != nil && n.account != nil {
		endpoint.WatchReloads("group_login", n.accountFailed.Load)
	}
}

func (n *node) reloadAccount() {
	err := n.account.Reload()
	n.accountFailed.Store(err != nil)
	n.warn(err, "keeping the earlier group login")
}

func (n *node) reloadUsers() {
	err := n.users.Reload()
	n.usersFailed.Store(err != nil)
	if err != nil {
		n.log.Error().Err(err).Msg("keeping the earlier users")
		return
	}
	n.warnOfCredentials()
	n.log.Info().Msg("reloaded the users")
}

func (n *node) reloadCerts() {
	if err := n.certs.Reload(); err != nil {
		n.log.Error().Err(err).Msg("keeping the earlier certificates")
		return
	}
	n.log.Info().Msg("reloaded the certificates")
}

func (n *node) warnOfCredentials() {
	if n.account != nil && n.account.IsPadded() {
		n.log.Warn().Str("file", n.cfg.Cluster.LoginFile).Msg(auth.Padded)
	}
	if n.users == nil {
		return
	}
	for _, warning := range n.users.Warnings() {
		n.log.Warn().Str("file", n.cfg.AuthFile).Msg(warning)
	}
}
