#!/bin/bash
# Usage: debian-image.sh ARCH RECIPE TAG OUT.tar [ARGUMENT]
# Writes a docker archive of two layers. The file RECIPE defines a function for each:
#   base ROOT ARGUMENT  what comes from packages; cached until that file or debian-root.sh changes
#   top ROOT ARGUMENT   what comes from this checkout
# The layers are not compressed, because an emulated node unpacks slowly.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

here=$(dirname "$0")
arch=$1
recipe=$2
argument=${5-}
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
umask 022

# shellcheck source=scripts/debian-root.sh
. "$here/debian-root.sh"

pack() {
	tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --file "$1" --directory "${@:2}"
}

base_layer() {
	local root=$1/root
	mkdir "$root"
	base "$root" "$argument"
	pack "$1/base.tar" "$root" .
	digest "$1/base.tar" >"$1/digest"
	rm -rf "$root"
}

digest() {
	echo "\"sha256:$(sha256sum <"$1" | cut -d' ' -f1)\""
}

[[ -f $recipe ]] || die "there is no recipe $recipe"
# shellcheck source=/dev/null
. "$recipe"
cache=$SKERRY_CACHE/test-images/$(basename "$recipe" .sh)-$arch-$(content_key "$here/debian-root.sh" "$recipe")
cached "$cache" base_layer
mkdir "$work/top"
top "$work/top" "$argument"
pack "$work/top.tar" "$work/top" .
printf '{"architecture": "%s", "os": "linux", "config": {"Env": ["PATH=/bin:/usr/bin:/usr/sbin"]},
	"rootfs": {"type": "layers", "diff_ids": [%s, %s]}}' \
	"$arch" "$(cat "$cache/digest")" "$(digest "$work/top.tar")" >"$work/config.json"
printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": ["base.tar", "top.tar"]}]' "$3" >"$work/manifest.json"
pack "$work/image.tar" "$work" manifest.json config.json top.tar --directory "$cache" base.tar
update "$work/image.tar" "$4"
