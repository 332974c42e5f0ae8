package textconn

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/xdg-go/scram"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

// arcus plays the SASL of Arcus 1.16 for a user whose password is sesame.
type arcus struct {
	keys scram.StoredCredentials
	// edit changes each of the server's messages.
	edit         *strings.Replacer
	conversation *scram.ServerConversation
	data, heard  string
}

func newArcus() arcus {
	owner := must.Get(scram.SHA256.NewClientUnprepped("ann", "sesame", ""))
	return arcus{edit: strings.NewReplacer(), keys: must.Get(owner.GetStoredCredentialsWithError(scram.KeyFactors{Salt: "salt", Iters: 4096}))}
}

func (a *arcus) exchange(request string) (string, error) {
	a.heard += request
	switch request {
	case "version":
		return "VERSION 1.16.0", nil
	case "sasl mech":
		a.conversation = must.Get(scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) { return a.keys, nil })).NewConversation()
		return "SASL_MECH PLAIN SCRAM-SHA-256", nil
	case "sasl auth 0\r\n":
		return "SASL_OK", nil
	}
	_, message, _ := strings.Cut(request, "\r\n")
	answer, err := a.conversation.Step(message)
	if err != nil {
		return "AUTH_ERROR authentication failure", nil
	}
	a.data = a.edit.Replace(answer)
	return fmt.Sprint("SASL_CONTINUE ", len(a.data)), nil
}

func (a *arcus) logIn(token string, keys *KeyCache) error {
	return Login{Token: token, Keys: keys, Exchange: a.exchange, Line: func() (string, error) { return a.data, nil }}.Run()
}

func TestTheServerMustDoItsPartOfSCRAM(t *testing.T) {
	honest := newArcus()
	for _, tc := range []struct{ old, new, failure string }{
		{"", "", ""},
		{"i=4096", "i=2000000000", "the limit is"},
		{"i=4096", "i=99999999999999999999", "the limit is"},
		{"i=4096", "i=1", "too few iterations"},
		{",i=4096", "", "lacks a salt"},
		{",s=", ",s=" + strings.Repeat("A", maxChallengeBytes), "bytes"},
		{"v=", "v=AAAA", "does not prove"},
		{"v=", "e=", "does not prove"},
	} {
		server := honest
		server.edit = strings.NewReplacer(tc.old, tc.new)
		err := server.logIn("ann sesame", nil)
		if (err == nil) != (tc.failure == "") || err != nil && (!errors.Is(err, ErrUntrusted) || !strings.Contains(err.Error(), tc.failure)) {
			t.Errorf("%.40q for %q: error %v, want one with %q", tc.new, tc.old, err, tc.failure)
		}
		if strings.Contains(server.heard, "sesame") || (err == nil) != strings.HasSuffix(server.heard, "sasl auth 0\r\n") {
			t.Errorf("%.40q for %q: the server heard %q", tc.new, tc.old, server.heard)
		}
	}
}

func TestNothingFollowsARefusedSCRAM(t *testing.T) {
	for _, refusal := range []string{"AUTH_ERROR no", unauthenticated, "NOT_SUPPORTED", "ERROR", "SASL_OK", "SASL_CONTINUE 9\r\nshort"} {
		address, received := serve(t, unauthenticated+"\r\nSASL_MECH SCRAM-SHA-256\r\n"+refusal+"\r\nSTORED\r\n")
		if _, err := (Dialer{Timeout: time.Minute, Token: "ann sesame"}).Dial(t.Context(), address); err == nil {
			t.Fatalf("%q passed for a login", refusal)
		}
		if got := received(); strings.Count(got, "\n") != 4 || strings.Contains(got, "sesame") {
			t.Errorf("%q: the server received %q", refusal, got)
		}
	}
}

func TestKeysAreKeptForOneTokenAndWithinABound(t *testing.T) {
	server, keys := newArcus(), new(KeyCache)
	must.Succeed(t, server.logIn("ann sesame", keys))
	first := keys.client
	must.Succeed(t, server.logIn("ann sesame", keys))
	if keys.client != first || len(keys.salts) != 1 {
		t.Error("a second login derived its keys again")
	}
	for i := range maxCachedKeys {
		must.Succeed(t, keys.admit(fmt.Sprintf("r=x,s=%d,i=4096", i)))
	}
	must.Succeed(t, server.logIn("ann sesame", keys))
	if keys.client == first || len(keys.salts) != 1 {
		t.Errorf("%d salts are kept", len(keys.salts))
	}
	if _, refused := errors.AsType[*ReplyError](server.logIn("ann changed", keys)); !refused {
		t.Error("another password logged in with the keys of the first")
	}
}

func FuzzChallenge(f *testing.F) {
	f.Add("r=NONCEx,s=c2FsdA==,i=4096", "v=")
	f.Add("r=NONCE,s=,i=+9999999999,i=4096", "e=other-error")
	f.Fuzz(func(t *testing.T, challenge, signature string) {
		var data string
		exchange := func(request string) (string, error) {
			data = signature
			if _, nonce, first := strings.Cut(request, "n=ann,r="); first {
				data = strings.Replace(challenge, "NONCE", nonce, 1)
			}
			if request == "sasl auth 0\r\n" {
				t.Error("a server without the password was trusted")
			}
			return fmt.Sprint("SASL_CONTINUE ", len(data)), nil
		}
		_ = Login{Token: "ann sesame", Exchange: exchange, Line: func() (string, error) { return data, nil }}.scram()
	})
}
