package auth

import (
	"errors"
	"fmt"
	"strings"
)

const (
	maxFileBytes = 1 << 20
	// maxLogins bounds Verify, which visits every login on a worker's thread.
	maxLogins = 1024
)

// headings give a role to the lines below them. Every line of a memcached file
// has a colon and a heading has none, so no such file changes its meaning.
var headings = map[string]Role{"[read-only]": ReadOnly, "[full]": Full}

func parse(content string) (*accounts, error) {
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("larger than %d bytes", maxFileBytes)
	}
	if strings.Contains(content, "\x00") {
		return nil, errors.New("not plain text: write user:password lines in UTF-8 (neither UTF-16 nor a Cyrus SASL database can be read)")
	}
	r := reader{role: Full}
	for _, line := range lines(content) {
		r.lineNumber++
		if err := r.readLine(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", r.lineNumber, err)
		}
	}
	if len(r.logins) == 0 {
		return nil, errors.New("no user:password line")
	}
	return &r.accounts, nil
}

type reader struct {
	accounts
	role       Role
	lineNumber int
}

func (r *reader) readLine(line string) error {
	trimmed := strings.TrimSpace(line)
	if role, ok := headings[strings.ToLower(trimmed)]; ok {
		r.role = role
		return nil
	}
	user, password, hasColon := strings.Cut(line, ":")
	user = strings.TrimSpace(user)
	// memcached cannot log in a name with a space by text, so "# note: x" is free to be a comment.
	isComment := strings.HasPrefix(trimmed, "#") && (!hasColon || strings.ContainsAny(user, " \t"))
	switch {
	case trimmed == "" || isComment:
		return nil
	case !hasColon:
		return errors.New("want user:password, [read-only] or [full]")
	case user == "":
		return errors.New("the user name is empty")
	case password == "":
		return errors.New("the password is empty")
	}
	if strings.HasPrefix(user, "#") {
		r.warn("this is a user whose name begins with #; a comment needs a space after the #")
	}
	if IsPadded(password) {
		r.warn(Padded)
	}
	return r.add(digestOf([]byte(user), []byte(password)))
}

func (r *reader) add(d digest) error {
	for _, earlier := range r.logins {
		if earlier.digest != d {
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
	r.logins = append(r.logins, login{d, r.role})
	return nil
}

func (r *reader) warn(text string) {
	if len(r.warnings) < maxLogins {
		r.warnings = append(r.warnings, fmt.Sprintf("line %d: %s", r.lineNumber, text))
	}
}
