package auth

import (
	"context"
	"crypto/rand"

	"github.com/xdg-go/scram"
)

// Mechanism is the SASL name of the login that an [Exchange] checks.
const Mechanism = "SCRAM-SHA-256"

// maxSCRAMPasswords bounds how many passwords of one user a worker tries on a proof.
const maxSCRAMPasswords = 16

// Exchange is one SCRAM login, after the client's first message. It holds no keys,
// so the proof is checked against the users that are in force when it comes.
type Exchange struct {
	// User is the name that the client claims.
	User string

	users        *Users
	factors      scram.KeyFactors
	first, nonce string
}

// Begin answers a client's first message. It returns nil if that is malformed or
// asks for channel binding. An unknown user is answered like any other.
func (u *Users) Begin(first string) (e *Exchange, challenge string) {
	e = &Exchange{users: u, first: first, nonce: rand.Text()}
	challenge, err := e.converse(func(user string) (scram.StoredCredentials, error) {
		e.User, e.factors = user, u.keyFactors(user)
		return scram.StoredCredentials{KeyFactors: e.factors}, nil
	}).Step(first)
	if err != nil {
		return nil, ""
	}
	return e, challenge
}

func (e *Exchange) converse(lookup scram.CredentialLookup) *scram.ServerConversation {
	server, _ := scram.SHA256.NewServer(lookup) // It cannot fail.
	return server.WithNonceGenerator(func() string { return e.nonce }).NewConversation()
}

// Verdict is the outcome of checking a proof.
type Verdict struct {
	// Role is None unless the proof is good.
	Role Role
	// Signature is the message that proves the server to the client.
	Signature string
	// Pending, unless nil, says that keys are still being derived. Check again once it is done.
	Pending context.Context
	// Tries is how many keys were tried, as a measure of the work.
	Tries int
}

// Check judges the client's final message. It never waits and derives no key. Every
// refusal takes the same work and is equally pending, whether the user exists or not.
func (e *Exchange) Check(final string) Verdict {
	a := e.users.current.Load()
	verdict := Verdict{Tries: max(a.mostPasswords, 1)}
	// This is read before the keys, or one that is stored in between would be missed.
	if a.derived.Err() == nil {
		verdict.Pending = a.derived
	}
	own := a.byUser[e.User]
	for i := range verdict.Tries {
		// No proof matches an empty key.
		keys, role := scram.StoredCredentials{KeyFactors: e.factors}, None
		if i < len(own) {
			l := &a.logins[own[i]]
			if stored := l.keys.stored.Load(); stored != nil {
				keys, role = *stored, l.role
			}
		}
		if signature, ok := e.replay(keys, final); ok {
			return Verdict{Role: role, Signature: signature, Tries: i + 1}
		}
	}
	return verdict
}

// replay runs the whole exchange on one password's keys, since the library takes them at the first message.
func (e *Exchange) replay(keys scram.StoredCredentials, final string) (signature string, ok bool) {
	conversation := e.converse(func(string) (scram.StoredCredentials, error) { return keys, nil })
	_, _ = conversation.Step(e.first) // Begin has accepted it.
	signature, _ = conversation.Step(final)
	return signature, conversation.Valid()
}
