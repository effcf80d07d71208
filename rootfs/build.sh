#!/bin/bash
# Usage: build.sh ARCH AGENT RUNC OUT [MODULE...]
# Writes the root file system of a guest. Its base is the Alpine minirootfs at the path or URL in
# ALPINE_ROOTFS, whose SHA-256 is ALPINE_SHA256; or else musl and BusyBox from Debian's packages.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../scripts/lib.sh"

(($# >= 4)) || die "usage: $0 ARCH AGENT RUNC OUT [MODULE...]"
arch=$1
agent=$2
runc=$3
out=$4
modules=("${@:5}")
alpine=${ALPINE_ROOTFS:-}
checksum=${ALPINE_SHA256:-}
checksum=${checksum,,}
umask 022

case $arch in
amd64) musl_arch=x86_64 ;;
arm64) musl_arch=aarch64 ;;
*) die "there is no guest for $arch; use amd64 or arm64" ;;
esac
for program in "$agent" "$runc" "${modules[@]}"; do
	[[ -f $program ]] || die "$program does not exist; run 'make build'"
done
if [[ -n $alpine$checksum ]]; then
	[[ -n $alpine ]] || die "ALPINE_SHA256 is set, but ALPINE_ROOTFS is not; set it to the minirootfs's path or URL"
	[[ $checksum =~ ^[0-9a-f]{64}$ ]] ||
		die "ALPINE_ROOTFS needs ALPINE_SHA256, the 64 hexadecimal digits in the .sha256 file that Alpine publishes beside it"
fi

unpack_alpine() {
	local root=$1 archive=$alpine found
	if [[ $alpine == *://* ]]; then
		archive=$root/.download
		say "Fetching $alpine"
		curl --fail --silent --show-error --location --output "$archive" "$alpine" ||
			die "cannot fetch $alpine; download it elsewhere, and set ALPINE_ROOTFS to its path"
	fi
	[[ -f $archive ]] || die "ALPINE_ROOTFS names $alpine, which does not exist"
	found=$(sha256sum <"$archive" | cut -d ' ' -f 1)
	[[ $found == "$checksum" ]] || die "the SHA-256 of $alpine is $found, but ALPINE_SHA256 is $checksum; check both"
	tar --extract --file "$archive" --directory "$root" --no-same-owner || die "$alpine is not a tar archive"
	rm -f "$root/.download"
	[[ -e $root/lib/ld-musl-$musl_arch.so.1 ]] || die "$alpine is not a minirootfs for $arch; take the one for $musl_arch"
}

unpack_musl_and_busybox() {
	local root=$1 applet
	# shellcheck source=scripts/debian-root.sh
	. "$SKERRY_ROOT/scripts/debian-root.sh"
	extract busybox-static,musl "$root"
	rm -f "$root"/etc/{hostname,resolv.conf} # this machine's
	add_accounts "$root"
	# Only this machine's BusyBox can be asked for its commands, which are the same everywhere.
	"$SKERRY_ROOT/distro/image/base.sh" amd64 "$root/.lister"
	for applet in $("$root/.lister/bin/busybox" --list); do
		[[ -e $root/bin/$applet ]] || ln -s busybox "$root/bin/$applet"
	done
	rm "$root/.lister"
}

assemble() {
	local root=$1/root
	say "Assembling the guest's root for $arch"
	cp --archive "$base" "$root"
	mkdir -p "$root"/{dev,proc,run,sys,tmp}
	install -D "$agent" "$root/sbin/agent"
	install -D "$runc" "$root/usr/bin/runc"
	((${#modules[@]} == 0)) || install -D --mode 644 --target-directory "$root/usr/lib/skerry" "${modules[@]}"
	write_squashfs "$root" "$1/root.img"
	rm -rf "$root"
}

if [[ -n $alpine ]]; then
	base=$SKERRY_CACHE/guest-base/$arch-alpine-$(content_key "$0" - <<<"$checksum")
	cached "$base" unpack_alpine
else
	base=$SKERRY_CACHE/guest-base/$arch-debian-$(content_key "$0" "$SKERRY_ROOT/scripts/debian-root.sh")
	cached "$base" unpack_musl_and_busybox
fi
image=$SKERRY_CACHE/guest-root/$arch-$(content_key "$agent" "$runc" "${modules[@]}" - <<<"${base##*/}")
cached "$image" assemble
update "$image/root.img" "$out"
