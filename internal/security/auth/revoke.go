package auth

import "context"

// Allows reports whether a user still has a role, or a greater one, under any password.
// So a change of password takes nothing away. It allocates nothing and takes no lock.
func (u *Users) Allows(user string, role Role) bool { return u.current.Load().roles[user] >= role }

// AwaitRevocation returns true once Allows is false, or false if ctx ends first.
func (u *Users) AwaitRevocation(ctx context.Context, user string, role Role) bool {
	for a := u.current.Load(); a.roles[user] >= role; a = u.current.Load() {
		select {
		case <-a.replaced:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
