package auth

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/xdg-go/scram"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

// beginAs runs an exchange up to the client's proof.
func beginAs(t testing.TB, users *Users, user, password string) (e *Exchange, proof string, client *scram.ClientConversation) {
	t.Helper()
	client = must.Get(scram.SHA256.NewClientUnprepped(user, password, "")).NewConversation()
	e, challenge := users.Begin(must.Get(client.Step("")))
	return e, must.Get(client.Step(challenge)), client
}

// settled checks a proof as the server does, but waits in place.
func settled(e *Exchange, proof string) Verdict {
	for {
		verdict := e.Check(proof)
		if verdict.Pending == nil {
			return verdict
		}
		<-verdict.Pending.Done()
	}
}

// withoutKeys puts a file in force, and returns the function that derives its keys.
func withoutKeys(users *Users, content string) (derive func()) {
	loaded := must.Get(parse(content, "box"))
	done := users.publish(loaded)
	return func() { users.deriveKeys(loaded, done) }
}

func TestSCRAM(t *testing.T) {
	users := new(Users)
	withoutKeys(users, "ann:one\na,b=c d:pass word\u00a0🔑\nshop@box:pw\n[read-only]\nann:two\n")()
	for _, c := range []struct {
		user, password string
		want           Role
	}{
		{"ann", "one", Full},
		{"ann", "two", ReadOnly},
		{"a,b=c d", "pass word\u00a0🔑", Full},
		{"shop", "pw", Full},
		{"shop@box", "pw", Full},
		{"ann", "pw", None},
		{"shop", "", None},
		{"nobody", "one", None},
		{"", "", None},
	} {
		e, proof, client := beginAs(t, users, c.user, c.password)
		verdict := e.Check(proof)
		_, _ = client.Step(verdict.Signature)
		if verdict.Role != c.want || client.Valid() != (c.want != None) || e.User != c.user {
			t.Errorf("%q %q: %+v for %q, want role %d", c.user, c.password, verdict, e.User, c.want)
		}
		if c.want == None && verdict != (Verdict{Tries: 2}) {
			t.Errorf("%q %q: the refusal %+v differs from others", c.user, c.password, verdict)
		}
	}
}

func TestAProofIsGoodForOneExchange(t *testing.T) {
	users := load(t, "ann:one")
	e, proof, _ := beginAs(t, users, "ann", "one")
	again, _ := users.Begin(e.first)
	if first, second := settled(e, proof).Role, settled(again, proof).Role; first != Full || second != None {
		t.Errorf("roles %d and %d", first, second)
	}
}

func TestASaltDoesNotTellWhetherAUserExists(t *testing.T) {
	salt := func(users *Users, user string) string {
		_, challenge := users.Begin("n,,n=" + user + ",r=x")
		return challenge[strings.Index(challenge, ",s="):]
	}
	users := load(t, "ann:one")
	before := salt(users, "bob")
	write(t, users.path, "bob:two")
	must.Succeed(t, users.Reload())
	if after := salt(users, "bob"); after != before || after == salt(users, "ann") || after == salt(load(t, "bob:two"), "bob") {
		t.Errorf("a salt must follow from the name and the process alone: %q, then %q", before, after)
	}
}

func TestAProofMeetsTheFileThatIsInForce(t *testing.T) {
	for edited, want := range map[string]Role{"ann:one\nbob:x": Full, "[read-only]\nann:one": ReadOnly, "ann:two": None, "": None} {
		users := load(t, "ann:one")
		e, proof, _ := beginAs(t, users, "ann", "one")
		write(t, users.path, edited)
		must.Succeed(t, users.Reload())
		if got := settled(e, proof).Role; got != want {
			t.Errorf("after the edit %q: role %d, want %d", edited, got, want)
		}
	}
}

func TestOnlyNewAndWrongLoginsWaitForKeys(t *testing.T) {
	users := new(Users)
	withoutKeys(users, "old:x")()
	deriveOvertaken := withoutKeys(users, "old:x\nnew:x")
	var pending context.Context
	for user, waits := range map[string]bool{"old": false, "new": true, "nobody": true} {
		e, proof, _ := beginAs(t, users, user, "x")
		verdict := e.Check(proof)
		if (verdict.Pending != nil) != waits || (verdict.Role == None) != waits {
			t.Fatalf("%s: %+v", user, verdict)
		}
		if waits {
			pending = verdict.Pending
		}
	}

	derive := withoutKeys(users, "new:x")
	deriveOvertaken()
	e, proof, _ := beginAs(t, users, "new", "x")
	if pending.Err() == nil || e.Check(proof).Pending == nil {
		t.Fatal("a reading that was overtaken must release its waiters, and leave its work to the next")
	}
	derive()
	if verdict := e.Check(proof); verdict.Role != Full || users.current.Load().logins[0].keys.password != "" {
		t.Errorf("%+v, or the password was kept", verdict)
	}
}

func TestTheWorkOfAProofIsBounded(t *testing.T) {
	var file strings.Builder
	for i := range maxSCRAMPasswords + 1 {
		fmt.Fprintf(&file, "ann:%d\n", i)
	}
	users := new(Users)
	withoutKeys(users, file.String())
	e, proof, _ := beginAs(t, users, "ann", "wrong")
	if tries := e.Check(proof).Tries; tries != maxSCRAMPasswords || len(users.Warnings()) != 1 {
		t.Errorf("%d tries, warnings %q", tries, users.Warnings())
	}
}

func FuzzExchange(f *testing.F) {
	users := new(Users)
	withoutKeys(users, "ann:one")()
	f.Add("n,,n=ann,r=x", "c=biws,r=NONCE,p=")
	f.Add("n,,n=nobody,r=x", "c=biws,r=NONCE,p="+strings.Repeat("A", 43)+"=")
	f.Add("p=tls-unique,a=b,n==2C,r=", ",,")
	f.Fuzz(func(t *testing.T, first, final string) {
		e, challenge := users.Begin(first)
		if e == nil {
			return
		}
		nonce, _, _ := strings.Cut(strings.TrimPrefix(challenge, "r="), ",")
		if verdict := e.Check(strings.Replace(final, "NONCE", nonce, 1)); verdict != (Verdict{Tries: 1}) {
			t.Errorf("without the password: %+v", verdict)
		}
	})
}
