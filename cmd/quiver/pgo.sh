#!/usr/bin/env bash
# Regenerates default.pgo, the profile by which the compiler optimises the server.
# It takes about a minute, and needs two free ports on loopback.
set -euo pipefail
cd "$(dirname "$0")"
port=${PORT:-21311}
work=$(mktemp -d)
trap 'kill "${server:-}" 2>/dev/null; rm -rf "$work"' EXIT

go build -pgo=off -o "$work/" . ../quiver-bench
"$work/quiver" -p "$port" -t 1 -m 256 --metrics "127.0.0.1:$((port + 1))" --pprof &
server=$!
sleep 1

profile() {
	local name=$1
	shift
	"$work/quiver-bench" run --server "127.0.0.1:$port" --duration 8s "$@" >/dev/null &
	local load=$!
	PPROF_TMPDIR=$work go tool pprof -proto -output "$work/$name.prof" -seconds 8 "http://127.0.0.1:$((port + 1))/debug/pprof/profile" 2>/dev/null
	wait "$load"
}

for workload in pipelined writes multiget btree single large; do
	profile "$workload" --workload "$workload"
done
profile evicting --workload writes --keys 5000000 --value-size 32-1024 --no-fill
go tool pprof -proto -output default.pgo "$work"/*.prof
