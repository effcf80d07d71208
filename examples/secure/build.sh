#!/bin/bash
# Usage: build.sh OUT.tar
# Writes the image of the example, from this checkout and Debian's packages.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

(($# == 1)) || die "usage: $0 OUT.tar"
"$SKERRY_ROOT/scripts/debian-image.sh" arm64 "$SKERRY_ROOT/examples/secure/image.sh" skerry.local/secure:1 "$1"
