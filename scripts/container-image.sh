#!/bin/bash
# Usage: container-image.sh NAME:TAG PROGRAM OUT.tar
# Writes a docker archive whose entry point is PROGRAM, placed in / with the
# shared libraries that it needs. The same inputs give the same bytes.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

name=$1
program=$2
out=$3
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

pack() {
	tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=a+rX,go-w "$@"
}

install -D "$program" "$work/root/$(basename "$program")"
if readelf --program-headers "$program" | grep INTERP >/dev/null; then
	ldd "$program" | grep --only-matching '/[^ ]*' | while read -r library; do
		install -D "$library" "$work/root$library"
	done
fi
pack --file "$work/layer.tar" --directory "$work/root" .

cat >"$work/config.json" <<EOF
{
  "architecture": "${ARCH:-amd64}",
  "os": "linux",
  "config": {"Entrypoint": ["/$(basename "$program")"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)"]}
}
EOF
cat >"$work/manifest.json" <<EOF
[{"Config": "config.json", "RepoTags": ["$name"], "Layers": ["layer.tar"]}]
EOF
pack --file "$work/image.tar" --directory "$work" manifest.json config.json layer.tar
update "$work/image.tar" "$out"
