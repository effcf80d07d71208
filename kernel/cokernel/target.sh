# shellcheck shell=bash
# Usage: . target.sh ARCH
# How to build the co-kernel for an architecture.

cokernel=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/env.sh
. "$cokernel/../../scripts/env.sh"

case $1 in
amd64) target=x86_64-unknown-none prefix=x86_64-linux-gnu- ;;
arm64) target=aarch64-unknown-none-softfloat prefix=aarch64-linux-gnu- ;;
*)
    echo "The co-kernel has no port to '$1'. Use amd64 or arm64." >&2
    exit 2
    ;;
esac

cargo_for_target() {
    local command=$1
    shift
    # No distribution of Rust that we use ships `core` for bare targets, and building it is unstable.
    RUSTC_BOOTSTRAP=1 VDSO_CC=${prefix}gcc \
        RUSTFLAGS="-Crelocation-model=static -Cforce-frame-pointers=yes -Clinker=${prefix}ld -Clinker-flavor=ld" \
        cargo "$command" --locked --manifest-path "$cokernel/kitten/Cargo.toml" \
        --target "$target" -Zbuild-std=core,alloc "$@"
}
