#!/bin/bash
# Usage: build.sh ARCH OUT
# Writes OUT/in-situ-solver.tar and OUT/in-situ-analytics.tar, from this checkout and Debian's packages.
# Neither holds libxpmem.so.0, which the node mounts.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

(($# == 2)) || die "usage: $0 amd64|arm64 OUT"
arch=$1
out=$2
here=$SKERRY_ROOT/examples/in-situ
compiler=$(tool_prefix "$arch")gcc
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
umask 022

# shellcheck source=tests/images/debian.sh
. "$SKERRY_ROOT/tests/images/debian.sh"
# shellcheck source=examples/in-situ/python-root.sh
. "$here/python-root.sh"

pack() {
	tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --file "$1" --directory "${@:2}"
}

digest() {
	echo "\"sha256:$(sha256sum <"$1" | cut -d' ' -f1)\""
}

solver_image() {
	local library=$SKERRY_ROOT/kernel/xemem/library
	make --silent -C "$library" CC="$compiler" OUT="$work"
	"$compiler" -O2 -Wall -Wextra -Werror -I"$library/include" -o "$work/solver" \
		"$here/solver.c" "$work/libxpmem.so.0" -lm
	"$SKERRY_ROOT/scripts/container-image.sh" skerry.local/in-situ-solver:1 "$work/solver" "$out/in-situ-solver.tar"
}

base_layer() {
	mkdir "$1/root"
	python_root "$1/root"
	pack "$1/base.tar" "$1/root" .
	digest "$1/base.tar" >"$1/digest"
	rm -rf "$1/root"
}

top_layer() {
	local root=$work/top
	install -D --mode=644 --target-directory "$root/usr/lib/python3/dist-packages/xemem" \
		"$SKERRY_ROOT"/kernel/xemem/python/xemem/{*.py,py.typed}
	install --mode=644 "$here/analytics.py" "$root"
	install --directory --mode=1777 "$root/pictures"
	compile_python "$root"
	pack "$work/top.tar" "$root" .
}

# A docker archive. Its layers are not compressed, because an emulated node unpacks slowly.
analytics_image() {
	local cache
	cache=$SKERRY_CACHE/example-images/in-situ-$arch-$(content_key "$SKERRY_ROOT/tests/images/debian.sh" "$here/python-root.sh")
	cached "$cache" base_layer
	top_layer
	cat >"$work/config.json" <<-EOF
		{"architecture": "$arch", "os": "linux",
		"config": {"Env": ["PATH=/bin:/usr/bin"], "Cmd": ["python3", "/analytics.py"]},
		"rootfs": {"type": "layers", "diff_ids": [$(cat "$cache/digest"), $(digest "$work/top.tar")]}}
	EOF
	cat >"$work/manifest.json" <<-EOF
		[{"Config": "config.json", "RepoTags": ["skerry.local/in-situ-analytics:1"], "Layers": ["base.tar", "top.tar"]}]
	EOF
	pack "$work/analytics.tar" "$work" manifest.json config.json top.tar --directory "$cache" base.tar
	update "$work/analytics.tar" "$out/in-situ-analytics.tar"
}

solver_image
analytics_image
