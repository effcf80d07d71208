#!/bin/bash
# Usage: docker.sh OUT.tar
# Packs Docker Engine for an x86-64 node, which must unpack it in /var/docker. It comes from Debian 13,
# because that of Debian 12 cannot name a containerd runtime.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

home=/var/docker

# The node's C library is older, and dockerd runs itself anew. So each program names a loader and libraries of its own.
pack() {
	local root=$1/root out=$1/docker program library
	unpack_debian amd64 docker.io,docker-cli "$root" trixie
	local libraries=$root/usr/lib/x86_64-linux-gnu
	mkdir -p "$out"/{bin,lib}
	for program in "$root"/usr/{sbin/dockerd,sbin/docker-proxy,bin/docker}; do
		for library in $("$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" --list "$program" | grep -o "$libraries/[^ ]*"); do
			cp --dereference "$library" "$out/lib"
		done
		patchelf --set-interpreter "$home/lib/ld-linux-x86-64.so.2" --force-rpath --set-rpath "$home/lib" \
			--output "$out/bin/${program##*/}" "$program"
	done
	chmod +x "$out"/bin/*
	tar --create --file "$1/docker.tar" --directory "$out" .
	rm -rf "$root" "$out"
}

cache=$SKERRY_CACHE/test-images/docker-$(content_key "$0")
cached "$cache" pack
update "$cache/docker.tar" "$1"
