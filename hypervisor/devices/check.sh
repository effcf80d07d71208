#!/usr/bin/env bash
# Usage: check.sh lint|test [ARCH]
# Lints the back ends as they are built for ARCH (amd64 by default), or runs their unit tests.
# shellcheck source=hypervisor/devices/target.sh
. "$(dirname "$0")/target.sh" "${2:-amd64}"

case ${1:-} in
lint)
    cargo fmt --manifest-path "$devices/Cargo.toml" --check
    cargo_for_target clippy --quiet --all-targets -- --deny warnings
    ;;
test) cargo_for_target test --quiet ;;
*) die "usage: check.sh lint|test [ARCH]" ;;
esac
