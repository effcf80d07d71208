#!/bin/bash
# Usage: small-node.sh ARCH OUT
# Writes OUT/small-node.img, a root file system that holds the test programs and only the parts
# below the container runtime. It takes seconds to build, where a whole node takes minutes.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

arch=$1
out=$2
build=$(dirname "$out")
root=$(mktemp --directory)
trap 'rm -rf "$root"' EXIT
umask 022

"$SKERRY_ROOT/distro/image/base.sh" "$arch" "$build/base"
cp --archive "$build/base/." "$root"
mkdir -p "$root"/{dev,proc,sys,tmp,var}
install "$(dirname "$0")/small-init.sh" "$root/sbin/init"
install -D --target-directory "$root/usr/lib/skerry" "$build"/{cokernel.img,cokernel-faults.img,proxy,skerry.ko,xemem.ko}
install --target-directory "$root/usr/lib" "$build/libxpmem.so.0"
install -D --target-directory "$root/usr/bin" "$out"/bin/{probe,syscalls-*,xemem-peer-glibc}
install "$out"/musl/lib/ld-musl-* "$root/lib"
(cd "$SKERRY_ROOT" && GOARCH=$arch with_progress "Building the small node's commands" \
	go build -v -ldflags=-w -o "$root/usr/bin/" ./distro/cmd/door ./runtime-shim/cmd/skerry ./tests/programs/enclave)

mksquashfs "$root" "$out/small-node.img" -noappend -quiet -no-progress -all-root -root-mode 755 -no-xattrs \
	-comp xz -noI -noD -noF -no-fragments -no-duplicates
