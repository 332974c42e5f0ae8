package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"strings"
)

// Proof shows another server that this one knows a secret and a login: the account, or
// without one the first user with the full role. Either may be nil.
func Proof(users *Users, account *Account, secret string) []byte {
	if users == nil {
		return prove(digest{}, secret)
	}
	if account != nil {
		user, password, _ := strings.Cut(account.Token(), " ")
		return prove(digestOf([]byte(user), []byte(password)), secret)
	}
	for _, l := range users.current.Load().logins {
		if l.role == Full {
			return prove(l.digest, secret)
		}
	}
	return prove(digest{}, secret)
}

// VerifyProof reports whether a proof is of the secret and, unless users is nil, of a login with the full role.
func VerifyProof(users *Users, secret string, proof []byte) (ok bool) {
	if users == nil {
		return hmac.Equal(proof, prove(digest{}, secret))
	}
	for _, l := range users.current.Load().logins {
		ok = l.role == Full && hmac.Equal(proof, prove(l.digest, secret)) || ok
	}
	return ok
}

func prove(login digest, secret string) []byte {
	mac := hmac.New(sha256.New, login[:])
	mac.Write([]byte(secret))
	return mac.Sum(nil)
}
