#!/bin/bash
# Usage: build.sh NAME ARCH OUT
# Builds the third-party programs that NAME/go.mod pins as tools, and links OUT
# to the folder that holds them. Each has a module of its own, because their
# dependencies conflict with each other's and with ours.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

name=$1
export GOARCH=$2
out=$3
module=$SKERRY_ROOT/distro/programs/$name
tags=""
ldflags="-s -w"

# stamp_version MODULE VARIABLE has the program report the pinned version.
stamp_version() {
	ldflags+=" -X $1/$2=$(awk -v module="$1" '$1 == module { print $2 }' "$module/go.mod")"
}

case $name in
containerd)
	tags=no_btrfs,no_devmapper,no_zfs,no_tracing
	stamp_version github.com/containerd/containerd/v2 version.Version
	;;
nerdctl)
	tags=no_ipfs
	stamp_version github.com/containerd/nerdctl/v2 pkg/version.Version
	;;
runc)
	export CGO_ENABLED=1
	tags=seccomp,urfave_cli_no_docs,netgo,osusergo
	ldflags+=" -linkmode external -extldflags -static"
	;;
esac

build() {
	with_progress "Building $name for $GOARCH" \
		go -C "$module" build -v -tags "$tags" -ldflags "$ldflags" -o "$1/" tool
}

built=$SKERRY_CACHE/programs/$name-$GOARCH-$(content_key "$module"/go.{mod,sum} - <<<"$tags $ldflags")
cached "$built" build
mkdir -p "$(dirname "$out")"
ln -sfn "$built" "$out"
