"""Usage: pymemcache_client.py HOST PORT [CA_FILE]"""

import ssl
import sys

from pymemcache import serde
from pymemcache.client.base import Client
from pymemcache.exceptions import MemcacheServerError


def expect(got, want):
    if got != want:
        raise AssertionError(f"got {got!r:.200}, want {want!r:.200}")


host, port, *ca = sys.argv[1:]
tls = ssl.create_default_context(cafile=ca[0]) if ca else None
c = Client((host, int(port)), serde=serde.pickle_serde, tls_context=tls, timeout=30)

# Writes are noreply unless told otherwise, so one stray line would answer the next read.
values = {"bytes": b"\x00\r\nEND\r\n", "text": "화살통", "number": 41, "object": {"a": [1.5]}, "large": b"x" * 900_000}
c.set_many(values)
expect(c.get_many([*values, "absent"]), values)
c.set("too-large", b"x" * 2_000_000)
c.delete("absent")
c.touch("absent", 10)
c.add("number", 0)
expect(c.incr("number", 1), 42)
expect(c.decr("absent", 1), None)
expect(c.get("too-large"), None)

value, token = c.gets("text")
expect(c.cas("text", "new", token), True)
expect(c.cas("text", "newer", token), False)
expect(c.cas("absent", "new", token), None)
c.append("text", "!")
expect(c.get("text"), "new!")

expect(c.version()[:4], b"1.6.")
expect(c.stats()[b"curr_items"], len(values))
expect(c.stats()[b"rusage_user"] >= 0, True)
expect(c.stats("settings")[b"item_size_max"], 1 << 20)
c.flush_all()
expect(c.get_many(list(values)), {})

try:
    c.set("too-large", b"x" * 2_000_000, noreply=False)
except MemcacheServerError as error:
    expect(error.args[0], b"object too large for cache")
    print("passed")
