#!/bin/bash
# Usage: debian.sh [PACKAGE...]
# Installs the missing Debian packages, any that are named, and QEMU 10 from backports.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

packages=(
	# Compilers and the kernel build
	build-essential pkg-config libseccomp-dev
	gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	linux-source-6.12 bc bison flex kmod libelf-dev libssl-dev lz4 xz-utils
	# The node image, and the images of the examples and the tests
	mmdebstrap uidmap fakeroot squashfs-tools e2fsprogs
	# The emulated cluster
	iproute2 qemu-efi-aarch64 slirp4netns util-linux
	# The tests read core files of both architectures
	gdb-multiarch
	# Set-up and linters
	ca-certificates curl git python3-venv shellcheck clang-format
	"$@"
)
# Debian 12's own QEMU 7.2 cannot emulate x2APIC.
qemu_packages=(qemu-system-x86 qemu-system-arm)
qemu_version=1:10.0

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		sudo "$@"
	fi
}

installed_version() {
	dpkg-query --show --showformat '${db:Status-Status} ${Version}\n' "$1" 2>/dev/null |
		sed -n 's/^installed //p' || true
}

# An unreachable source may be one that we do not use. If we do need it,
# the installation that follows fails and says so.
refresh_lists() {
	say "Refreshing Debian's package lists"
	as_root apt-get update -qq || say "Some package sources did not answer; going on without them"
}

enable_backports() {
	local mirror
	[[ -n $(debian_mirror bookworm-backports) ]] && return
	mirror=$(debian_mirror bookworm)
	[[ -n $mirror ]] || die "apt has no source for Debian 12 (bookworm); add one and try again"
	say "Adding bookworm-backports to apt's sources"
	as_root tee /etc/apt/sources.list.d/skerry-backports.sources >/dev/null <<-EOF
		Types: deb
		URIs: $mirror
		Suites: bookworm-backports
		Components: main
		Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg
	EOF
	refresh_lists
}

apt_install() {
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"
}

missing=()
for package in "${packages[@]}"; do
	[[ -n $(installed_version "$package") ]] || missing+=("$package")
done
has_qemu=true
for package in "${qemu_packages[@]}"; do
	dpkg --compare-versions "$(installed_version "$package")" ge $qemu_version || has_qemu=false
done
((${#missing[@]} == 0)) && $has_qemu && exit

((EUID == 0)) || sudo --validate || die "run 'make setup' as root, or as a user who may use sudo"
refresh_lists
enable_backports
if ((${#missing[@]} > 0)); then
	with_progress "Installing ${missing[*]}" apt_install "${missing[@]}"
fi
if ! $has_qemu; then
	with_progress "Installing QEMU" apt_install --target-release bookworm-backports "${qemu_packages[@]}"
fi
