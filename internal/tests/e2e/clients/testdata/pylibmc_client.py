"""Usage: pylibmc_client.py HOST:PORT text|binary"""

import sys

import pylibmc


def expect(got, want):
    if got != want:
        raise AssertionError(f"got {got!r:.200}, want {want!r:.200}")


server, protocol = sys.argv[1:]
c = pylibmc.Client([server], binary=protocol == "binary")

values = {"bytes": b"\x00\r\nEND\r\n", "text": "화살통", "number": 41, "object": {"a": [1.5]}}
expect(c.set_multi(values), [])
expect(c.get_multi([*values, "absent"]), values)
expect(c.incr("number"), 42)
expect(c.add("number", 0), False)

try:
    c.set("bytes", b"x" * 2_000_000)
    raise AssertionError("a value above the limit was stored")
except pylibmc.TooBig:
    expect(c.get("bytes"), None)

if protocol == "text":
    # Django ends a session with the lifetime -1, which pylibmc sends as 4294967295.
    expect(c.set("text", "logged in", time=-1), True)
    expect(c.get("text"), None)

print("passed")
