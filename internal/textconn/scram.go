package textconn

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/xdg-go/scram"
)

const (
	mechanism = "SCRAM-SHA-256"
	// maxIterations bounds the work that a server can ask for, which nothing can
	// interrupt, to about a second. The library refuses fewer than 4,096.
	maxIterations = 1_000_000
	// maxChallengeBytes bounds a server's message, and with it a salt that is kept.
	maxChallengeBytes = 1024
	// maxCachedKeys is more than a cluster has nodes. Each start of a node brings a new salt.
	maxCachedKeys = 4096
)

// ErrUntrusted marks a login that the client broke off: the server's side of
// SCRAM was malformed or out of bounds, or did not prove that it knows the password.
var ErrUntrusted = errors.New("the server's SCRAM message is not acceptable")

// A KeyCache keeps the keys that SCRAM derives from a password and each server's salt.
// Its zero value is ready, and it is safe for concurrent use.
type KeyCache struct {
	mu    sync.Mutex
	token string
	// client holds the keys, and never forgets one. So it is replaced when salts has too many.
	client *scram.Client
	salts  map[string]bool
}

func (k *KeyCache) converse(token string) *scram.ClientConversation {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.client == nil || k.token != token || len(k.salts) >= maxCachedKeys {
		user, password, _ := strings.Cut(token, " ")
		k.client, _ = scram.SHA256.NewClientUnprepped(user, password, "") // It cannot fail.
		k.token, k.salts = token, map[string]bool{}
	}
	return k.client.NewConversation()
}

// admit checks the work that a challenge asks for, and counts the key that it will add.
func (k *KeyCache) admit(challenge string) error {
	fields := strings.Split(challenge, ",")
	if len(fields) < 3 {
		return errors.New("it lacks a salt or a count of iterations")
	}
	salt, count := fields[1], fields[2]
	if n, err := strconv.Atoi(strings.TrimPrefix(count, "i=")); err != nil || n > maxIterations {
		return fmt.Errorf("it asks for %.40q iterations, and the limit is %d", count, maxIterations)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.salts[salt+count] = true
	return nil
}

// scram succeeds only once the server has proved that it knows the password too.
func (l Login) scram() error {
	keys := cmp.Or(l.Keys, new(KeyCache))
	conversation := keys.converse(l.Token)
	first, _ := conversation.Step("") // The first step cannot fail.
	challenge, err := l.step("sasl auth "+mechanism, first)
	if err != nil {
		return err
	}
	if err := keys.admit(challenge); err != nil {
		return fmt.Errorf("%w: %w", ErrUntrusted, err)
	}
	proof, err := conversation.Step(challenge)
	if err != nil {
		return fmt.Errorf("%w: %.200q", ErrUntrusted, err.Error())
	}
	signature, err := l.step("sasl auth", proof)
	if err != nil {
		return err
	}
	if _, err := conversation.Step(signature); err != nil {
		return fmt.Errorf("%w: it does not prove that the server knows the password", ErrUntrusted)
	}
	return l.expect("sasl auth 0\r\n", "SASL_OK")
}

// step sends one message, and returns the server's.
func (l Login) step(command, message string) (string, error) {
	reply, err := l.Exchange(fmt.Sprintf("%s %d\r\n%s", command, len(message), message))
	if err != nil {
		return "", err
	}
	length, ok := strings.CutPrefix(reply, "SASL_CONTINUE ")
	if !ok {
		return "", &ReplyError{Reply: reply}
	}
	answer, err := l.Line() // No message of SCRAM holds a line end.
	if err == nil && (length != strconv.Itoa(len(answer)) || len(answer) > maxChallengeBytes) {
		return "", fmt.Errorf("%w: it has %d bytes, announced as %.40q", ErrUntrusted, len(answer), length)
	}
	return answer, err
}
