#!/bin/bash
# Usage: small-node.sh ARCH OUT small|guest
# Writes OUT/small-node.img or OUT/guest-node.img, a root file system that holds only the parts below
# the container runtime. It takes seconds to build, where a whole node takes minutes.
# The first has what runs the test programs in an enclave, and the second what runs one in a guest too.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

arch=$1
out=$2
kind=$3
build=$(dirname "$out")
root=$(mktemp --directory)
trap 'rm -rf "$root"' EXIT
umask 022

"$SKERRY_ROOT/distro/image/base.sh" "$arch" "$build/base"
cp --archive "$build/base/." "$root"
mkdir -p "$root"/{dev,proc,run,sys,tmp,var}
install "$(dirname "$0")/small-init.sh" "$root/sbin/init"
install -D --target-directory "$root/usr/lib/skerry" "$build"/{cokernel.img,skerry.ko,xemem.ko,proxy}
install --target-directory "$root/usr/lib" "$build/libxpmem.so.0"
install -D --target-directory "$root/usr/bin" "$out/bin/xemem-peer-glibc"
runners=(./tests/programs/enclave)
case $kind in
small)
	install --target-directory "$root/usr/lib/skerry" "$build/cokernel-faults.img"
	install --target-directory "$root/usr/bin" "$out"/bin/{probe,syscalls-*}
	install "$out"/musl/lib/ld-musl-* "$root/lib"
	;;
guest)
	runners+=(./tests/programs/run-guest)
	install --target-directory "$root/usr/lib/skerry" "$build"/{devices,pause}
	install -D "$build/kernel/vmlinuz" "$root/usr/lib/skerry/guest/vmlinuz"
	install "$build/guest-root.img" "$root/usr/lib/skerry/guest/root.img"
	# The root of run-guest's container
	mkdir -p "$root"/container/{dev,proc,sys}
	cp --archive "$build/base/." "$root/container"
	install --target-directory "$root/container/bin" "$out"/{bin/probe,bin/xemem-peer-glibc,misdeed.ko}
	install --target-directory "$root/container/usr/lib" "$build/libxpmem.so.0"
	;;
*) die "there is no node of the kind '$kind'; give small or guest" ;;
esac
(cd "$SKERRY_ROOT" && GOARCH=$arch with_progress "Building the small node's commands" \
	go build -v -ldflags=-w -o "$root/usr/bin/" ./distro/cmd/door ./runtime-shim/cmd/skerry "${runners[@]}")

write_squashfs "$root" "$out/$kind-node.img"
