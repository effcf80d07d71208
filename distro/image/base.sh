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
	local root=$1 applet
	unpack_debian "$arch" $packages "$root"
	rm -rf "${root:?}"/{dev,etc/apt,usr/share,usr/lib/*/gconv,var}

	# The node's kernel has x_tables, not nftables.
	for applet in ip{,6}tables{,-save,-restore}; do
		ln -s xtables-legacy-multi "$root/usr/sbin/$applet"
	done
	for applet in $("${lister:-$root}/bin/busybox" --list); do
		[[ -e $root/bin/$applet || -e $root/sbin/$applet || $applet == init ]] ||
			ln -s busybox "$root/bin/$applet"
	done
}

# Only this machine's BusyBox can be asked for its commands, which are the same everywhere. Tests run it too.
if [[ $arch != amd64 ]]; then
	lister=$(dirname "$out")/base-amd64
	"$0" amd64 "$lister"
fi
base=$SKERRY_CACHE/node-base/$arch-$(content_key "$0")
cached "$base" unpack
link_folder "$base" "$out"
