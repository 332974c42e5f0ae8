// Package auth checks logins against a credentials file.
//
// Only digests and SCRAM's keys are kept. A goroutine derives the keys after each
// reading of the file, so neither a worker nor a reload waits for that.
//
// No error or warning quotes the file, since a mistyped line may be all password.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
)

// Role is what a login may do.
type Role uint8

// The roles, from least to most allowed.
const (
	None Role = iota
	ReadOnly
	Full
)

// Users is the content of a credentials file. It is safe for concurrent use.
type Users struct {
	path    string
	current atomic.Pointer[accounts]
	// reloading keeps an older read of the file from replacing a newer one.
	reloading sync.Mutex
	// saltKey is the secret from which the salts are made.
	saltKey [sha256.Size]byte
}

// accounts is one reading of the file, and never changes.
type accounts struct {
	logins   []login
	warnings []string
	// byUser has the indexes of the logins that SCRAM tries, and mostPasswords the length of its longest list.
	byUser        map[string][]int
	mostPasswords int
	// roles has the greatest role of each user.
	roles map[string]Role
	// replaced is closed when a later reading is in force.
	replaced chan struct{}
	// derived is done when every login has its keys, or a later reading has taken over that work.
	derived context.Context
}

type login struct {
	digest digest
	role   Role
	user   string
	keys   *scramKeys
}

func newLogin(user, password string, role Role) login {
	// A name that was part of the file's content would keep every password in memory.
	return login{digestOf([]byte(user), []byte(password)), role, strings.Clone(user), &scramKeys{password: password}}
}

// digest gives every login one length, so a comparison's time reveals none.
type digest [2 * sha256.Size]byte

func digestOf(user, password []byte) (d digest) {
	*(*[sha256.Size]byte)(d[:sha256.Size]) = sha256.Sum256(user)
	*(*[sha256.Size]byte)(d[sha256.Size:]) = sha256.Sum256(password)
	return d
}

// Load reads the credentials file at path.
func Load(path string) (*Users, error) {
	u := &Users{path: path}
	rand.Read(u.saltKey[:])
	if err := u.Reload(); err != nil {
		return nil, err
	}
	if len(u.current.Load().logins) == 0 {
		return nil, fmt.Errorf("credentials file %s: no user:password line", path)
	}
	return u, nil
}

// Reload reads the file again. After an error the earlier users stay in force.
// A file without users is no error here, or the last one could not be removed.
func (u *Users) Reload() error {
	u.reloading.Lock()
	defer u.reloading.Unlock()
	file, err := os.Open(u.path)
	if err != nil {
		return fmt.Errorf("credentials file: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return fmt.Errorf("credentials file: %w", err)
	}
	host, _ := os.Hostname() // Without one, users log in by their full names.
	loaded, err := parse(string(content), host)
	if err != nil {
		return fmt.Errorf("credentials file %s: %w", u.path, err)
	}
	go u.deriveKeys(loaded, u.publish(loaded))
	return nil
}

// publish puts a reading in force, and returns the function that says its keys are derived.
func (u *Users) publish(loaded *accounts) (done context.CancelFunc) {
	if earlier := u.current.Load(); earlier != nil {
		loaded.inheritKeys(earlier)
		defer close(earlier.replaced)
	}
	loaded.replaced = make(chan struct{})
	loaded.derived, done = context.WithCancel(context.Background())
	u.current.Store(loaded)
	return done
}

// Verify returns the role of a login, or None. It allocates nothing, and takes
// the same time whether the user exists or not and wherever the password differs.
func (u *Users) Verify(user, password []byte) Role {
	offered := digestOf(user, password)
	logins := u.current.Load().logins
	role := int(None)
	for i := range logins {
		match := subtle.ConstantTimeCompare(offered[:], logins[i].digest[:])
		role = subtle.ConstantTimeSelect(match, int(logins[i].role), role)
	}
	return Role(role)
}

// Warnings names the lines in force that may not mean what their author meant.
func (u *Users) Warnings() []string {
	return u.current.Load().warnings
}
