#!/bin/bash
# Usage: musl.sh ARCH LINK
# Unpacks Debian's musl for any architecture, and links LINK to it. LINK/specs makes gcc use it.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

arch=$1
folder=$SKERRY_CACHE/test-musl/$arch-$(content_key "$0")

unpack() {
	unpack_debian "$arch" musl-dev "$1"
	sed "s|/usr/|$folder/usr/|g" "$1"/usr/lib/*-musl/musl-gcc.specs >"$1/specs"
}

cached "$folder" unpack
link_folder "$folder" "$2"
