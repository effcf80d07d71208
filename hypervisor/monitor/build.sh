#!/usr/bin/env bash
# Usage: build.sh OUT
# Writes the monitor to OUT, and its symbols to OUT.elf. join.sh makes it bootable.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=kernel/cokernel/target.sh
. "$here/../../kernel/cokernel/target.sh" arm64
out=${1:?Usage: build.sh OUT}
folder=$CARGO_TARGET_DIR/monitor

cargo_for_target build --quiet --release --package skerry-monitor --features image --target-dir "$folder"
mkdir -p "$(dirname "$out")"
cp "$folder/$target/release/monitor" "$out.elf"
"${prefix}objcopy" -O binary "$out.elf" "$out"
"$here/count-lines.sh"
