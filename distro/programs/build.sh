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
	ldflags+=" -X $2=$(grep --only-matching --perl-regexp --max-count 1 "\s\Q$1\E \Kv\S+" "$module/go.mod")"
}

build() {
	with_progress "Building $name for $GOARCH" \
		go -C "$module" build -v -tags "$tags" -ldflags "$ldflags" -o "$1/" tool
}

# Go builds changed dependencies only from a vendor folder.
build_nerdctl() {
	local pinned=$module file=vendor/github.com/containerd/nerdctl/v2/cmd/nerdctl/container/container_run.go
	local module=$1/source
	mkdir "$module"
	cp "$pinned"/go.{mod,sum} "$module"
	with_progress "Fetching nerdctl" go -C "$module" mod vendor
	sed --in-place=.stock --file "$pinned/wait-for-output.sed" "$module/$file"
	cmp -s "$module/$file"{,.stock} && die "wait-for-output.sed no longer applies to nerdctl; update it"
	build "$1"
	rm -rf "$module"
}

build_runc() {
	local debian=$1/debian seccomp=$1/seccomp
	# Only libseccomp may come from here: the C library is the compiler's own.
	unpack_debian "$GOARCH" libseccomp-dev "$debian"
	mkdir "$seccomp"
	cp "$debian"/usr/include/seccomp*.h "$debian"/usr/lib/*/libseccomp.a "$seccomp"
	CC=$(tool_prefix "$GOARCH")gcc CGO_ENABLED=1 CGO_CFLAGS="-O2 -I$seccomp" CGO_LDFLAGS="-L$seccomp" build "$1"
	rm -rf "$debian" "$seccomp"
}

builder=build
case $name in
containerd)
	tags=no_btrfs,no_devmapper,no_zfs,no_tracing
	stamp_version github.com/containerd/containerd/v2{,/version.Version}
	;;
kubelet)
	stamp_version k8s.io/kubernetes k8s.io/component-base/version.gitVersion
	;;
nerdctl)
	builder=build_nerdctl
	tags=no_ipfs
	stamp_version github.com/containerd/nerdctl/v2{,/pkg/version.Version}
	;;
runc)
	builder=build_runc
	tags=seccomp,urfave_cli_no_docs,netgo,osusergo
	ldflags+=" -linkmode external -extldflags -static"
	;;
esac

built=$SKERRY_CACHE/programs/$name-$GOARCH-$(content_key "$module"/* - <<<"$tags $ldflags")
cached "$built" "$builder"
link_folder "$built" "$out"
