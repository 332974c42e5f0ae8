package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"sync"
	"sync/atomic"

	"github.com/xdg-go/scram"
)

const (
	// iterations is the least that RFC 7677 allows, and what Arcus uses. The Java
	// client does that work on its only I/O thread, for each connection.
	iterations = 4096
	saltBytes  = 16
)

// scramKeys checks the SCRAM proofs of one login. Deriving them takes a millisecond
// or more, so they outlast a reload, and only [Users.deriveKeys] does that.
type scramKeys struct {
	deriving sync.Once
	// password is dropped once the keys are stored.
	password string
	stored   atomic.Pointer[scram.StoredCredentials]
}

// keyFactors gives every name a salt that lasts as long as the process. So a salt
// does not tell whether a user exists, and all of a user's passwords share one.
func (u *Users) keyFactors(user string) scram.KeyFactors {
	mac := hmac.New(sha256.New, u.saltKey[:])
	mac.Write([]byte(user))
	return scram.KeyFactors{Salt: string(mac.Sum(nil)[:saltBytes]), Iters: iterations}
}

// inheritKeys takes the keys of the logins that an earlier reading had too.
func (a *accounts) inheritKeys(earlier *accounts) {
	known := make(map[digest]*scramKeys, len(earlier.logins))
	for _, l := range earlier.logins {
		known[l.digest] = l.keys
	}
	for i, l := range a.logins {
		if keys := known[l.digest]; keys != nil {
			a.logins[i].keys = keys
		}
	}
}

// deriveKeys derives the keys that a reading lacks. It stops early if a later reading is in force.
func (u *Users) deriveKeys(a *accounts, done context.CancelFunc) {
	defer done()
	for _, l := range a.logins {
		if u.current.Load() != a {
			return
		}
		l.keys.deriving.Do(func() {
			// A password is its bytes, as in the other logins. SASLprep would refuse some, and link Unicode's tables.
			client, _ := scram.SHA256.NewClientUnprepped(l.user, l.keys.password, "") // It cannot fail.
			l.keys.password = ""
			// Only FIPS mode refuses a password, which then admits nobody by SCRAM.
			if stored, err := client.GetStoredCredentialsWithError(u.keyFactors(l.user)); err == nil {
				l.keys.stored.Store(&stored)
			}
		})
	}
}
