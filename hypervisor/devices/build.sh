#!/usr/bin/env bash
# Usage: build.sh ARCH OUT
# Writes the back ends, one static program, to OUT.
# shellcheck source=hypervisor/devices/target.sh
. "$(dirname "$0")/target.sh" "$1"

build() {
    cargo_for_target build
    cp "$folder/$target/release/devices" "$1"
}

key=$(cd "$SKERRY_ROOT" && {
    rustc --version
    find hypervisor/devices kernel/abi/src -type f -not -path '*/tests/*' | LC_ALL=C sort | xargs sha256sum
} | content_key -)
built=$SKERRY_CACHE/devices/$1-$key
cached "$built" build
update "$built/devices" "$2"
