#!/usr/bin/env bash
# Checks all Rust code: for the host, and as it is built for each architecture.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cd "$here/../.."

# shellcheck source=kernel/cokernel/target.sh
. "$here/target.sh" amd64
cargo_for_target clippy --quiet --features image,faults -- --deny warnings
cargo clippy --quiet --locked --workspace --all-targets -- --deny warnings
cargo fmt --all --check
