#!/usr/bin/env bash
# Usage: build.sh ARCH OUT [faults]
# Writes the co-kernel image to OUT, and its symbols to OUT.elf. With `faults`, programs can crash the
# kernel on purpose: that image is for tests alone.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=kernel/cokernel/target.sh
. "$here/target.sh" "$1"
out=$2
features=image${3:+,$3}
# Each set of features has its own folder, so that neither build undoes the other.
folder=$CARGO_TARGET_DIR/cokernel-${3:-release}

cargo_for_target build --quiet --release --features "$features" --target-dir "$folder"
mkdir -p "$(dirname "$out")"
cp "$folder/$target/release/kitten" "$out.elf"
"${prefix}objcopy" -O binary "$out.elf" "$out"
