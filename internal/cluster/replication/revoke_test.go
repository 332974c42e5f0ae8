//go:build integration

package replication_test

import (
	"os"

	"github.com/quiver-cache/quiver/internal/tests/quivertest"
)

func revokedLink(s *site) {
	users, login := quivertest.File(s.T, "admin:secret\nold:x\n"), quivertest.File(s.T, "old:x")
	s.dialer.Token = "admin secret"
	master := s.join("-Y", users, "--group-login", login)
	replica := s.join("-Y", users, "--group-login", login)
	s.eventually("the replica is in sync", func() bool { return master.stat("repl_replicas") == "1" })

	s.check(os.WriteFile(users, []byte("admin:secret\nnew:y\n"), 0o600))
	replica.AwaitLog("authentication failure")
	s.check(os.WriteFile(login, []byte("new:y"), 0o600))
	s.eventually("the group takes writes", func() bool { return master.ask("delete k") == "NOT_FOUND" })
	master.fill(10, "v")
	replica.awaitListed()
	replica.requireAll(10, "v")
}
