#!/bin/bash
# Usage: base.sh ARCH OUT
# Unpacks the few Debian packages that a node uses, and links OUT to the result.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

arch=$1
out=$2
# The kubelet needs glibc, and options of mount that BusyBox lacks.
packages=busybox-static,iptables,libc6,mount

unpack() {
	local root=$1 mirror applet
	mirror=$(debian_mirror bookworm)
	[[ -n $mirror ]] || die "apt has no package list for Debian 12; run 'sudo apt-get update'"
	# Extraction runs no package scripts, so it is safe without a chroot.
	with_progress "Unpacking the node's Debian packages" \
		mmdebstrap --mode=chrootless --variant=extract --architectures="$arch" \
		--include="$packages" bookworm "$root" "deb $mirror bookworm main"
	rm -rf "${root:?}"/{dev,etc/apt,usr/share,usr/lib/*/gconv,var}

	# The node's kernel has x_tables, not nftables.
	for applet in ip{,6}tables{,-save,-restore}; do
		ln -s xtables-legacy-multi "$root/usr/sbin/$applet"
	done
	for applet in $("$root/bin/busybox" --list); do
		[[ -e $root/bin/$applet || -e $root/sbin/$applet || $applet == init ]] ||
			ln -s busybox "$root/bin/$applet"
	done
}

base=$SKERRY_CACHE/node-base/$arch-$(content_key "$0")
cached "$base" unpack
mkdir -p "$(dirname "$out")"
ln -sfn "$base" "$out"
