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

library=$SKERRY_ROOT/kernel/xemem/library
make --silent -C "$library" CC="$compiler" OUT="$work"
"$compiler" -O2 -Wall -Wextra -Werror -I"$library/include" -o "$work/solver" "$here/solver.c" "$work/libxpmem.so.0" -lm
"$SKERRY_ROOT/scripts/container-image.sh" skerry.local/in-situ-solver:1 "$work/solver" "$out/in-situ-solver.tar"

"$SKERRY_ROOT/scripts/debian-image.sh" "$arch" "$here/analytics-image.sh" skerry.local/in-situ-analytics:1 \
	"$out/in-situ-analytics.tar"
