#!/usr/bin/env bash
# Packs the programs that `make dist` has built in DIR/linux-ARCH/, and removes the loose files.
# Usage, from the top of the tree: package.sh DIR VERSION ARCH...
set -euo pipefail
shopt -s nullglob
umask 022

dist=$1 version=$2 here=cmd/quiver
shift 2
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# To dpkg, 1.0.0~rc1 comes before 1.0.0, and 1.0.0+3.gabc after it.
debian_version=$(sed -E 's/-([0-9]+)-g/+\1.g/; s/-dirty$/+dirty/; s/-/~/g' <<<"$version")

# lay_out ARCH PREFIX
lay_out() {
	install -D -m 755 -t "$2/bin" "$dist/linux-$1"/*
	cp -R "$stage/share" "$2"
	install -D -m 644 "$stage/notices-$1" "$2/share/doc/quiver/third-party-notices.txt"
	install -D -m 644 -t "$2/share/doc/quiver/examples" "$here"/{quiver.service,kubernetes.yaml,grafana.json}
	cp -R --no-preserve=mode docs ./*.md "$2/share/doc/quiver"
}

tarball() {
	local name=quiver-$version-linux-$1
	lay_out "$1" "$stage/$name"
	tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner -czf "$dist/$name.tar.gz" "$name"
	made+=("$name.tar.gz")
}

debian_package() {
	local root=$stage/debian-$1 name=quiver_${debian_version}_$1.deb size
	lay_out "$1" "$root/usr"
	gzip -9n "$root"/usr/share/man/man1/*
	# Debian's zsh looks here for the completions of packages.
	mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
	install -D -m 644 "$here/quiver.service" "$root/usr/lib/systemd/system/quiver.service"
	install -D -m 644 "$here/debian/default" "$root/etc/default/quiver"
	size=$(du -sk --apparent-size "$root" | cut -f1)

	install -D -m 755 -t "$root/DEBIAN" "$here"/debian/{postinst,prerm,postrm}
	sed "s/@VERSION@/$debian_version/; s/@ARCH@/$1/; s/@SIZE@/$size/" "$here/debian/control" >"$root/DEBIAN/control"
	echo /etc/default/quiver >"$root/DEBIAN/conffiles"
	(cd "$root" && find usr -type f -exec md5sum {} +) >"$root/DEBIAN/md5sums"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist/$name" >/dev/null
	made+=("$name")
}

bash "$here/manuals.sh" "$stage/share" "$version"
made=()
for arch in "$@"; do
	GOARCH=$arch bash "$here/notices.sh" ./cmd/... >"$stage/notices-$arch"
	tarball "$arch"
	debian_package "$arch"
	rm -r "$dist/linux-$arch"
done
cd "$dist"
sha256sum "${made[@]}" | tee SHA256SUMS
