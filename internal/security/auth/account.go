package auth

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
)

// maxAccountBytes is the longest login that a server takes.
const maxAccountBytes = 4096

// Account is the login with which a server reaches another. It is safe for concurrent use.
type Account struct {
	path  string
	token atomic.Pointer[string]
}

// LoadAccount reads a file of one user:password line.
func LoadAccount(path string) (*Account, error) {
	a := &Account{path: path}
	if err := a.Reload(); err != nil {
		return nil, err
	}
	return a, nil
}

// Reload reads the file again. After an error the earlier login stays in use.
func (a *Account) Reload() error {
	file, err := os.Open(a.path)
	if err != nil {
		return fmt.Errorf("login file: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxAccountBytes+1))
	if err != nil {
		return fmt.Errorf("login file: %w", err)
	}
	if err := CheckEncoding(string(content)); err != nil {
		return fmt.Errorf("login file %s: %w", a.path, err)
	}
	line := WithoutBlankLines(string(content))
	user, password, _ := strings.Cut(line, ":")
	user = strings.TrimSpace(user)
	if len(content) > maxAccountBytes || user == "" || password == "" || strings.Contains(user, " ") || strings.ContainsAny(line, "\r\n") {
		return fmt.Errorf("login file %s must hold one user:password line, of at most %d bytes", a.path, maxAccountBytes)
	}
	a.token.Store(new(user + " " + password))
	return nil
}

// IsPadded reports whether the password may have stray spaces.
func (a *Account) IsPadded() bool {
	_, password, _ := strings.Cut(a.Token(), " ")
	return IsPadded(password)
}

// Token returns the user, a space and the password, as a text login has them.
func (a *Account) Token() string { return *a.token.Load() }
