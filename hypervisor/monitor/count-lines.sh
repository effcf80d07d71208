#!/usr/bin/env bash
# Prints the size of what must be trusted, in lines with comments and blanks. It fails if our own part is too large.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
limit=6000

lines() {
	find "$@" \( -name tests -o -name fake \) -prune -o \( -name '*.rs' -o -name '*.s' \) -exec cat {} + | wc -l
}

devices=$(lines "$here/src/dma")
own=$(($(lines "$here/src") - devices))
echo "The monitor has $own lines, and $devices more for the SMMU and the GIC. Its dependencies have:"
cargo metadata --quiet --locked --format-version 1 --filter-platform aarch64-unknown-none-softfloat --manifest-path "$here/Cargo.toml" |
	python3 -c 'import json, sys; [print(p["name"], "v" + p["version"], p["manifest_path"]) for p in json.load(sys.stdin)["packages"]]' |
	grep --fixed-strings --file <(cargo tree --quiet --locked --manifest-path "$here/Cargo.toml" --target aarch64-unknown-none-softfloat \
		--edges normal,no-proc-macro --prefix none | tail -n +2 | cut -d' ' -f1,2) |
	while read -r name version manifest; do
		printf '%8d %s %s\n' "$(lines "$(dirname "$manifest")/src")" "$name" "$version"
	done
((own < limit)) || {
	echo "The monitor must stay under $limit lines." >&2
	exit 1
}
