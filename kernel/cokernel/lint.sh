#!/usr/bin/env bash
# Checks all Rust code: for the host, and as it is built for each architecture.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cd "$here/../.."

for architecture in amd64 arm64; do
    # shellcheck source=kernel/cokernel/target.sh
    . "$here/target.sh" "$architecture"
    cargo_for_target clippy --quiet --features image,faults -- --deny warnings
done
cargo_for_target clippy --quiet --package skerry-monitor --features image -- --deny warnings
cargo clippy --quiet --locked --workspace --all-targets -- --deny warnings
cargo fmt --all --check
