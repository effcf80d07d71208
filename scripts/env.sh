# shellcheck shell=bash
# Source this from bash to put the pinned tools on PATH:  . scripts/env.sh

SKERRY_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export SKERRY_ROOT
export SKERRY_CACHE=${SKERRY_CACHE:-$HOME/.cache/skerry}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$SKERRY_CACHE/cargo-target}

# Every Go build uses the same flags, so that they share one build cache,
# whichever folder the checkout is in.
export GOFLAGS="-trimpath -buildvcs=false"
export CGO_ENABLED=0
# An older Go fetches the release that go.mod names.
export GOTOOLCHAIN=auto

case ":$PATH:" in
*":$SKERRY_CACHE/bin:"*) ;;
*) export PATH=$SKERRY_CACHE/bin:$PATH:/usr/sbin:/sbin ;;
esac
