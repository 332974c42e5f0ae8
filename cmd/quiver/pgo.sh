#!/usr/bin/env bash
# Regenerates default.pgo, the profile by which the compiler optimises the server.
# It takes about 90 seconds, and needs two free ports on loopback.
set -euo pipefail
cd "$(dirname "$0")"
port=${PORT:-21311}
seconds=${PROFILE_SECONDS:-6}
output=${OUTPUT:-default.pgo}
metrics=127.0.0.1:$((port + 1))
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$work"' EXIT

go build -pgo=off -o "$work/" . ../quiver-bench

send() {
	"$work/quiver-bench" run --server "127.0.0.1:$port" --workload "$@" >/dev/null
}

await_server() {
	for _ in {1..100}; do
		sleep 0.1
		kill -0 "$1"
		if (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
			return
		fi
	done
	echo "the server did not listen on port $port" >&2
	return 1
}

# profile WORKLOAD WORKERS MIB fills a fresh server first, so the profile holds only the workload.
profile() {
	local workload=$1 workers=$2 mib=$3
	"$work/quiver" -l 127.0.0.1 -p "$port" -t "$workers" -m "$mib" --metrics "$metrics" --pprof &
	local server=$!
	await_server "$server"
	send "$workload" --duration 1ms
	send "$workload" --duration "${seconds}s" --no-fill &
	local load=$!
	PPROF_TMPDIR=$work go tool pprof -proto -output "$work/$workload-$workers.prof" -seconds "$seconds" "http://$metrics/debug/pprof/profile" 2>/dev/null
	wait "$load"
	kill "$server"
	wait "$server"
}

for workload in single pipelined writes multiget large btree meta binary mixed; do
	profile "$workload" 1 1024
done
profile mixed 4 1024
profile evicting 1 32
go tool pprof -proto -output "$output" "$work"/*.prof
