#!/usr/bin/env bash
# Writes the manual pages and quiverctl's shell completions into DIR, the share/ of a prefix.
# Usage, from the top of the tree: manuals.sh DIR VERSION
set -euo pipefail
umask 022

share=$1 version=$2

# The generators run on this machine, whatever the binaries are built for.
run() { GOOS='' GOARCH='' CGO_ENABLED=0 go run -trimpath "$@"; }

mkdir -p "$share"/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
run ./internal/process/manpage "$version" >"$share/man/man1/quiver.1"
run ./cmd/quiverctl manual "$share/man/man1" "$version"
run ./cmd/quiverctl completion bash >"$share/bash-completion/completions/quiverctl"
run ./cmd/quiverctl completion zsh >"$share/zsh/site-functions/_quiverctl"
run ./cmd/quiverctl completion fish >"$share/fish/vendor_completions.d/quiverctl.fish"
