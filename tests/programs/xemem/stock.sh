#!/bin/bash
# Usage: stock.sh LINK
# Fetches the stock XPMEM library for x86-64 from conda-forge, and links LINK to its folder.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../../scripts/lib.sh"

package=xpmem=2.7.4=h280c20c_1
digest=a5191ceab1ee582a18c6bd50e5b451ddab88452a8e4184a29c1ffd490ce2fb5b
tools=$SKERRY_CACHE/tools
folder=$SKERRY_CACHE/test-stock-xpmem/$(content_key "$0")

fetch() {
	local installer
	installer=$(command -v micromamba) || installer=$tools/micromamba/env/bin/micromamba
	[[ -x $installer ]] || die "there is no micromamba; run 'make setup'"
	with_progress "Fetching $package" "$installer" create --yes --prefix "$1/env" --root-prefix "$tools/conda" \
		--override-channels --channel conda-forge --platform linux-64 --no-deps "$package"
	cp --dereference "$1/env/lib/libxpmem.so.0" "$1"
	rm -r "$1/env"
	sha256sum --check --quiet <<<"$digest $1/libxpmem.so.0" || die "$package does not hold the pinned library"
}

cached "$folder" fetch
link_folder "$folder" "$1"
