#!/bin/bash
# Installs what the build and the tests need on Debian 12. Safe to run again:
# it needs root, or sudo, only while a Debian package is missing.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

[[ $(uname -m) == x86_64 ]] || die "Skerry builds on x86-64 machines, and this is $(uname -m)"
command -v apt-get >/dev/null || die "set-up needs Debian 12; see docs/development.md"

"$SKERRY_ROOT/scripts/setup/debian.sh"
"$SKERRY_ROOT/scripts/setup/toolchains.sh"

# Checkouts share Cargo's output folder, and Cargo trusts time stamps: it would
# take what another checkout built later for a build of these sources.
last_user=$CARGO_TARGET_DIR/last-checkout
if [[ $(cat "$last_user" 2>/dev/null) != "$SKERRY_ROOT" ]]; then
	find "$SKERRY_ROOT"/{kernel,hypervisor} -type f -exec touch {} +
	mkdir -p "$CARGO_TARGET_DIR"
	echo "$SKERRY_ROOT" >"$last_user"
fi
