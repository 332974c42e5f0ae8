package process

import (
	"errors"
	"fmt"
	"os/user"
	"strconv"
	"syscall"
)

// BecomeUser gives up root for a user, named or numbered: first the supplementary
// groups, then the group, then the user. Package syscall does each on every thread.
func BecomeUser(name string) error {
	account, err := user.Lookup(name)
	if _, notNumber := strconv.Atoi(name); err != nil && notNumber == nil {
		account, err = user.LookupId(name)
	}
	if err != nil {
		return WithExitCode(ExitNoUser, fmt.Errorf("-u: cannot find the user %q", name))
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	err = errors.Join(uidErr, gidErr)
	if err == nil {
		err = setIdentity(uid, gid)
	}
	if err != nil {
		return WithExitCode(ExitOSError, fmt.Errorf("-u: cannot become the user %q: %w", name, err))
	}
	return nil
}

func setIdentity(uid, gid int) error {
	// A container may forbid setgroups, which is harmless if root stays root.
	if err := syscall.Setgroups(nil); err != nil && uid != 0 {
		return err
	}
	if err := syscall.Setgid(gid); err != nil {
		return err
	}
	return syscall.Setuid(uid)
}
