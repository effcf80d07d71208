#!/usr/bin/env bash
# Usage: build.sh ARCH OUT [faults]
# Writes the co-kernel image to OUT, and its symbols to OUT.elf. With `faults`, programs can crash the
# kernel on purpose: that image is for tests alone.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/lib.sh
. "$here/../../scripts/lib.sh"
# shellcheck source=kernel/cokernel/target.sh
. "$here/target.sh" "$1"
out=$2
variant=${3:-release}
features=image${3:+,$3}

# The names for backtraces go into room that the linker has left, so no address moves.
add_names() {
    local elf=$1 names=$1.names room
    room=$("${prefix}size" -A "$elf" | awk '$1 == ".names" { print $2 }')
    "${prefix}nm" --demangle --numeric-sort "$elf" | sed -n 's/ [tT] \([^$.]\)/ \1/p' | cut -c-160 >"$names"
    (($(stat --format %s "$names") <= room)) || die "the functions' names no longer fit; enlarge .names in kitten/image.ld"
    truncate --size "$room" "$names"
    "${prefix}objcopy" --update-section .names="$names" "$elf"
}

build() {
    # Each set of features has its own folder, so that neither build undoes the other.
    local folder=$CARGO_TARGET_DIR/cokernel-$variant
    cargo_for_target build --quiet --release --features "$features" --target-dir "$folder"
    cp "$folder/$target/release/kitten" "$1/elf"
    add_names "$1/elf"
    "${prefix}objcopy" -O binary "$1/elf" "$1/image"
}

key=$(cd "$SKERRY_ROOT" && {
    rustc --version
    find Cargo.{lock,toml} kernel/{abi,cokernel} hypervisor/vmm -type f | LC_ALL=C sort | xargs sha256sum
} | content_key -)
built=$SKERRY_CACHE/cokernels/$1-$variant-$key
cached "$built" build
update "$built/elf" "$out.elf"
update "$built/image" "$out"
