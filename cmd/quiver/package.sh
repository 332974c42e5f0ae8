#!/usr/bin/env bash
# Packs what `make dist` has built, DIR/linux-ARCH/ and DIR/quiver.1, and removes the loose files.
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
	install -D -m 644 -t "$2/share/man/man1" "$dist/quiver.1"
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
	gzip -9n "$root/usr/share/man/man1/quiver.1"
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

made=()
for arch in "$@"; do
	tarball "$arch"
	debian_package "$arch"
	rm -r "$dist/linux-$arch"
done
rm "$dist/quiver.1"
cd "$dist"
sha256sum "${made[@]}" | tee SHA256SUMS
