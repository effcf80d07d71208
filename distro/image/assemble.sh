#!/bin/bash
# Usage: assemble.sh BUILD OUT
# Writes the root file system of a development node from the parts in BUILD.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

build=$1
out=$2
umask 022
work=$(mktemp --directory --tmpdir="$(dirname "$out")")
trap 'rm -rf "$work"' EXIT
root=$work/root

# put FOLDER FILE... copies files into a folder of the node.
put() {
	mkdir -p "$root$1"
	cp --dereference --target-directory "$root$1" "${@:2}"
}

cp --archive "$build/base/." "$root"
cp --recursive "$SKERRY_ROOT/distro/overlay/." "$root"
mkdir -p "$root"/{dev,proc,run,sys,tmp,var,etc/cni/net.d}
ln -s var/root "$root/root"
ln -s ../proc/self/mounts "$root/etc/mtab"

put /sbin "$build/bin/init"
put /usr/bin "$build"/bin/{skerry,containerd-shim-kitten-v2}
ln "$root"/usr/bin/containerd-shim-{kitten,palacios}-v2
ln "$root"/usr/bin/containerd-shim-{kitten,hafnium}-v2
put /usr/lib/skerry "$build"/{cokernel.img,proxy,skerry.ko,xemem.ko,libxpmem.so.0,devices,pause}
put /usr/lib/skerry/guest "$build/kernel/vmlinuz"
cp "$build/guest-root.img" "$root/usr/lib/skerry/guest/root.img"
[[ ! -f $build/measurement.json ]] || put /usr/lib/skerry/guest "$build/measurement.json"
put /usr/share/skerry "$build/pause.tar"
put /usr/bin "$build"/programs/{containerd,nerdctl,kubelet}/*
put /usr/lib/skerry "$build/programs/runc/runc"
install "$build/runc-wrapper" "$root/usr/bin/runc"
put /opt/cni/bin "$build"/programs/cni/*
if [[ -d $build/kernel/modules ]]; then
	put /usr/lib/modules "$build"/kernel/modules/*
fi
put /etc/ssl/certs /etc/ssl/certs/ca-certificates.crt
install "$build/bin/door" "$root/usr/sbin/skerry-door"

# The rename leaves running nodes on the image that they booted from.
write_squashfs "$root" "$work/image"
mv "$work/image" "$out"
