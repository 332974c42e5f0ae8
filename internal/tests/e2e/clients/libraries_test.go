//go:build integration

package clients

import (
	"bytes"
	"errors"
	"strconv"
	"testing"

	"github.com/bradfitz/gomemcache/memcache"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
)

func TestGomemcache(t *testing.T) {
	c := connect(t, quivertest.Start(t).Addr)
	gives := func(err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("error %v, want %v", err, want)
		}
	}
	holds := func(key, want string) *memcache.Item {
		t.Helper()
		got, err := c.Get(key)
		must.Succeed(t, err)
		if string(got.Value) != want || got.Flags != 1<<31 {
			t.Fatalf("%s holds %.50q with flags %d, want %.50q", key, got.Value, got.Flags, want)
		}
		return got
	}
	item := func(key, value string) *memcache.Item {
		return &memcache.Item{Key: key, Value: []byte(value), Flags: 1 << 31}
	}

	must.Succeed(t, c.Ping())
	gives(c.Replace(item("k", "x")), memcache.ErrNotStored)
	must.Succeed(t, c.Add(item("k", "b")))
	gives(c.Add(item("k", "x")), memcache.ErrNotStored)
	must.Succeed(t, c.Append(item("k", "\r\nEND\r\n")))
	must.Succeed(t, c.Prepend(item("k", "a")))
	read := holds("k", "ab\r\nEND\r\n")
	read.Value = []byte("9")
	must.Succeed(t, c.CompareAndSwap(read))
	gives(c.CompareAndSwap(read), memcache.ErrCASConflict)
	if n, err := c.Increment("k", 2); n != 11 {
		t.Errorf("increment: %d, %v", n, err)
	}
	if n, err := c.Decrement("k", 20); n != 0 || err != nil {
		t.Errorf("decrement: %d, %v", n, err)
	}
	holds("k", "0")
	must.Succeed(t, c.Touch("k", -1))
	gives(c.Delete("k"), memcache.ErrCacheMiss)

	large := string(bytes.Repeat([]byte("0123456789"), 90_000))
	must.Succeed(t, c.Set(item("large", large)))
	holds("large", large)

	keys := []string{"absent"}
	for i := range 500 {
		keys = append(keys, strconv.Itoa(i))
		must.Succeed(t, c.Set(item(keys[i+1], keys[i+1])))
	}
	found, err := c.GetMulti(keys)
	if len(found) != 500 || string(found["499"].Value) != "499" {
		t.Errorf("%d keys found, %v", len(found), err)
	}
	must.Succeed(t, c.FlushAll())
	_, err = c.Get("large")
	gives(err, memcache.ErrCacheMiss)
}

// Debian's modules are for Debian's interpreter, which need not be the first on PATH.
const python = "/usr/bin/python3"

func TestPylibmc(t *testing.T) {
	for _, protocol := range []string{"text", "binary"} {
		t.Run(protocol, func(t *testing.T) {
			hasLines(t, run(t, python, "testdata/pylibmc_client.py", quivertest.Start(t).Addr, protocol), "passed")
		})
	}
}

func TestPymemcache(t *testing.T) {
	const script = "testdata/pymemcache_client.py"
	t.Run("plain", func(t *testing.T) {
		host, port := hostAndPort(quivertest.Start(t))
		hasLines(t, run(t, python, script, host, port), "passed")
	})
	t.Run("TLS", func(t *testing.T) {
		cert, key := quivertest.Certificate(t)
		host, port := hostAndPort(quivertest.Start(t, "-Z", "-o", "ssl_chain_cert="+cert+",ssl_key="+key))
		hasLines(t, run(t, python, script, host, port, cert), "passed")
	})
}

func TestPHP(t *testing.T) {
	const script = "testdata/client.php"
	for _, protocol := range []string{"text", "binary"} {
		t.Run(protocol, func(t *testing.T) {
			host, port := hostAndPort(quivertest.Start(t))
			hasLines(t, run(t, "php", script, host, port, protocol), "passed")
		})
	}
	t.Run("SASL, as Bitnami starts it", func(t *testing.T) {
		s := quivertest.Prepare(t, "-u", "nobody", "-p", "-1", "-v", "-S")
		s.Env = append(s.Env, "MEMCACHED_SASL_PWDB="+quivertest.File(t, "ann:secret\n"))
		host, port := hostAndPort(s.Start())
		hasLines(t, run(t, "php", script, host, port, "binary", "ann", "secret"), "passed")
		hasLines(t, run(t, "php", script, host, port, "binary", "ann", "wrong"), "refused: AUTHENTICATION FAILURE")
		hasLines(t, run(t, "php", script, host, port, "binary"), "refused: .*")
	})
}
