#!/bin/bash
# Usage: bochs-disc.sh OUT
# Writes OUT/bochs.iso, a CD from which Bochs boots OUT/guest-node.img and runs one program in a guest.
# Linux has no driver for Bochs's disks, so the image rides in the initramfs. Nothing is compressed.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

out=$1
build=$(dirname "$out")
busybox=$build/base/bin/busybox
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

mkdir -p "$work"/{initramfs/{dev,node},disc}
cp "$busybox" "$out/guest-node.img" "$work/initramfs"
# The back ends could not pivot out of an initramfs.
install /dev/stdin "$work/initramfs/init" <<-EOF
	#!/busybox sh
	set -e
	/busybox mount -t devtmpfs devtmpfs /dev
	/busybox mount -t squashfs -o loop,ro /guest-node.img /node
	/busybox mount -o move /dev /node/dev
	exec /busybox switch_root /node /sbin/init
EOF
(cd "$work/initramfs" && find . | "$busybox" cpio -o -H newc -R 0:0 >../disc/initrd)

cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$build/kernel/vmlinuz" "$work/disc"
# Bochs can miss the write that should end an mwait, so Linux halts instead.
cat >"$work/disc/isolinux.cfg" <<-'EOF'
	serial 0 115200
	default node
	label node
	kernel vmlinuz
	initrd initrd
	append console=ttyS0,115200 loglevel=7 nokaslr idle=halt memmap=4K$0x8000 no_ipi_broadcast=1 tsc=reliable no_timer_check pool_memory=256MiB alone="run-guest -log probe relay 20"
EOF
with_progress "Writing the CD for Bochs" xorriso -as mkisofs -o "$out/bochs.iso" \
	-b isolinux.bin -c boot.cat -no-emul-boot -boot-load-size 4 -boot-info-table "$work/disc"
