#!/usr/bin/env bash
# Prints the licence notices of Go and of each library that is built into the programs.
# It fails if one has no licence file. Usage, from the top of the tree: notices.sh PACKAGE...
set -euo pipefail
shopt -s nullglob nocaseglob inherit_errexit
export LC_ALL=C CGO_ENABLED=0 GOOS=linux

# notice_files ROOT DIR... lists the notices in each directory, and in those above it up to ROOT.
notice_files() {
	local root=$1 dir file
	shift
	for dir in "$@"; do
		while [[ $dir == "$root"* ]]; do
			for file in "$dir"/{licen[cs]e,copying,notice,patents,credits}* "$dir"/licen[cs]es/*; do
				if [[ -f $file && -s $file && $file != *.go ]]; then echo "$file"; fi
			done
			dir=${dir%/*}
		done
	done | sort -u
}

# print_notices NAME ROOT DIR...
print_notices() {
	local name=$1 root=$2 files file
	files=$(notice_files "${@:2}")
	if ! grep -qiE '/(licen[cs]e|copying)[^/]*$' <<<"$files"; then
		echo "$name has no licence file in $root" >&2
		exit 1
	fi
	while read -r file; do
		printf '\n======== %s: %s ========\n\n' "$name" "${file#"$root"/}"
		cat "$file"
	done <<<"$files"
}

# A line for each package of a library: the module's name and version, its root, and the package's directory.
packages=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}|{{.Dir}}|{{$.Dir}}{{end}}{{end}}' "$@")

echo "Quiver's programs contain the software below. Each notice covers only the software that it names."
print_notices "Go $(go env GOVERSION)" "$(go env GOROOT)" "$(go env GOROOT)"
cut -d'|' -f1,2 <<<"$packages" | sort -u | while IFS='|' read -r name root; do
	mapfile -t dirs < <(grep -F "$name|" <<<"$packages" | cut -d'|' -f3)
	print_notices "$name" "$root" "${dirs[@]}"
done
