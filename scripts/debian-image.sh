#!/bin/bash
# Usage: build.sh ARCH OUT NAME...
# Writes OUT/images/NAME.tar, a docker archive of two layers. recipes/NAME.sh defines a function for each:
#   base ROOT      what comes from packages; cached until that file or debian.sh changes
#   top ROOT OUT   what comes from this checkout, or from the programs in OUT/bin
# The layers are not compressed, because an emulated node unpacks slowly.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

here=$(dirname "$0")
arch=$1
out=$2
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
umask 022

# shellcheck source=tests/images/debian.sh
. "$here/debian.sh"

pack() {
	tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --file "$1" --directory "${@:2}"
}

base_layer() {
	local root=$1/root
	mkdir "$root"
	base "$root"
	pack "$1/base.tar" "$root" .
	digest "$1/base.tar" >"$1/digest"
	rm -rf "$root"
}

digest() {
	echo "\"sha256:$(sha256sum <"$1" | cut -d' ' -f1)\""
}

image() {
	local name=$1 parts=$work/$1 recipe=$here/recipes/$1.sh cache
	[[ -f $recipe ]] || die "there is no recipe $recipe"
	# shellcheck source=/dev/null
	. "$recipe"
	cache=$SKERRY_CACHE/test-images/$name-$arch-$(content_key "$here/debian.sh" "$recipe")
	cached "$cache" base_layer
	mkdir -p "$parts/top"
	top "$parts/top" "$out"
	pack "$parts/top.tar" "$parts/top" .
	printf '{"architecture": "%s", "os": "linux", "config": {"Env": ["PATH=/bin:/usr/bin:/usr/sbin"]},
		"rootfs": {"type": "layers", "diff_ids": [%s, %s]}}' \
		"$arch" "$(cat "$cache/digest")" "$(digest "$parts/top.tar")" >"$parts/config.json"
	printf '[{"Config": "config.json", "RepoTags": ["skerry.local/test-%s:dev"], "Layers": ["base.tar", "top.tar"]}]' \
		"$name" >"$parts/manifest.json"
	pack "$work/$name.tar" "$parts" manifest.json config.json top.tar --directory "$cache" base.tar
	update "$work/$name.tar" "$out/images/$name.tar"
}

for name in "${@:3}"; do
	(image "$name")
done
