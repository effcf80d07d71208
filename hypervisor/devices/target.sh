# shellcheck shell=bash
# Usage: . target.sh ARCH
# How to build the back ends for an architecture.

devices=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/lib.sh
. "$devices/../../scripts/lib.sh"

architecture=$1
linker=$(tool_prefix "$architecture")gcc
case $architecture in
amd64) cpu=x86_64 ;;
arm64) cpu=aarch64 ;;
esac
target=$cpu-unknown-linux-gnu
folder=$SKERRY_CACHE/devices/target

# virtiofsd calls libcap-ng.
unpack_libcap_ng() {
    unpack_debian "$architecture" libcap-ng-dev "$1/root"
    mv "$1/root/usr/lib/$cpu-linux-gnu/libcap-ng.a" "$1"
    rm -rf "$1/root"
}

cargo_for_target() {
    local command=$1 library=$SKERRY_CACHE/devices/libcap-ng-$architecture
    shift
    cached "$library" unpack_libcap_ng
    # Checkouts share the folder, and Cargo would take another's later build for one of these sources.
    touch "$devices/src/main.rs"
    LIBCAPNG_LINK_TYPE=static LIBCAPNG_LIB_PATH=$library \
        RUSTFLAGS="-Ctarget-feature=+crt-static -Crelocation-model=static -Clinker=$linker" \
        cargo "$command" --locked --release --manifest-path "$devices/Cargo.toml" \
        --target "$target" --target-dir "$folder" "$@"
}
