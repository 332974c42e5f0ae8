package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	maxFileBytes = 1 << 20
	// maxLogins bounds Verify, which visits every login and its alias on a worker's thread.
	maxLogins = 1024
)

// headings give a role to the lines below them. Every line of a memcached file
// has a colon and a heading has none, so no such file changes its meaning.
var headings = map[string]Role{"[read-only]": ReadOnly, "[full]": Full}

// parse reads a credentials file on a machine of the given host name.
func parse(content, host string) (*accounts, error) {
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("larger than %d bytes", maxFileBytes)
	}
	if err := CheckEncoding(content); err != nil {
		return nil, err
	}
	r := reader{role: Full, host: host}
	for _, line := range lines(content) {
		r.lineNumber++
		if err := r.readLine(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", r.lineNumber, err)
		}
	}
	// A line that names the plain user itself decides that user's role.
	for _, alias := range r.aliases {
		if !slices.ContainsFunc(r.logins, func(l login) bool { return l.digest == alias.digest }) {
			r.logins = append(r.logins, alias)
		}
	}
	r.indexUsers()
	if len(r.logins) == 0 {
		r.warnings = append(r.warnings, "there is no user:password line, so nobody can log in")
	}
	return new(r.accounts), nil // A copy, which does not keep the reader alive.
}

// indexUsers notes each user's role, and lists the passwords for SCRAM.
func (r *reader) indexUsers() {
	r.byUser, r.roles = map[string][]int{}, map[string]Role{}
	leftOut := false
	for i, l := range r.logins {
		r.roles[l.user] = max(r.roles[l.user], l.role)
		if len(r.byUser[l.user]) == maxSCRAMPasswords {
			leftOut = true
			continue
		}
		r.byUser[l.user] = append(r.byUser[l.user], i)
		r.mostPasswords = max(r.mostPasswords, len(r.byUser[l.user]))
	}
	if leftOut {
		r.warnings = append(r.warnings, fmt.Sprintf("a user has more than %d passwords, and the later ones do not work with SCRAM", maxSCRAMPasswords))
	}
}

type reader struct {
	accounts
	role       Role
	lineNumber int
	host       string
	// aliases are the logins of user@host lines under the plain user name.
	aliases []login
}

func (r *reader) readLine(line string) error {
	trimmed := strings.TrimSpace(line)
	if role, ok := headings[strings.ToLower(trimmed)]; ok {
		r.role = role
		return nil
	}
	user, password, hasColon := strings.Cut(line, ":")
	user = strings.TrimSpace(user)
	switch {
	case trimmed == "":
		return nil
	case trimmed[0] == '#':
		// memcached has no comments, so there a user who is commented out can still log in, as #user.
		return nil
	case !hasColon:
		return errors.New("want user:password, [read-only] or [full]")
	case user == "":
		return errors.New("the user name is empty")
	case password == "":
		return errors.New("the password is empty")
	}
	if IsPadded(password) {
		r.warn(Padded)
	}
	// memcached's SASL library adds the host's name to a user that has no @, so
	// its files say user@host while clients log in as user.
	plain, realm, hasRealm := strings.Cut(user, "@")
	if hasRealm && plain != "" && sameHost(realm, r.host) {
		r.aliases = append(r.aliases, newLogin(plain, password, r.role))
	}
	return r.add(newLogin(user, password, r.role))
}

// sameHost reports whether two names are equal, or one is the other with a domain.
func sameHost(a, b string) bool {
	shortA, _, _ := strings.Cut(a, ".")
	shortB, _, _ := strings.Cut(b, ".")
	return a != "" && b != "" && (strings.EqualFold(a, b) || strings.EqualFold(shortA, b) || strings.EqualFold(a, shortB))
}

func (r *reader) add(l login) error {
	for _, earlier := range r.logins {
		if earlier.digest != l.digest {
			continue
		}
		if earlier.role != r.role {
			return errors.New("an earlier line gives the same user and password another role")
		}
		return nil
	}
	if len(r.logins) == maxLogins {
		return fmt.Errorf("more than %d users", maxLogins)
	}
	r.logins = append(r.logins, l)
	return nil
}

func (r *reader) warn(text string) {
	if len(r.warnings) < maxLogins {
		r.warnings = append(r.warnings, fmt.Sprintf("line %d: %s", r.lineNumber, text))
	}
}
