#!/bin/bash
# Usage: build.sh ARCH OUT
# Builds the node kernel from Debian's source package. Writes OUT/vmlinuz and
# OUT/modules, and links OUT/kdir to the tree that modules are built against.
# The tree stays in the cache, so a changed fragment rebuilds only what it must.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

arch=$1
out=$2
case $arch in
amd64) kernel_arch=x86 image=bzImage ;;
arm64) kernel_arch=arm64 image=Image ;;
*) die "there is no node kernel for $arch; use ARCH=amd64 or ARCH=arm64" ;;
esac

package=linux-source-6.12
[[ -f /usr/src/$package.tar.xz ]] || die "$package is not installed; run 'make setup'"
version=$(dpkg-query --show --showformat '${Version}' $package)
source_tree=$SKERRY_CACHE/linux/${version%%-*}/source
build_tree=$SKERRY_CACHE/linux/${version%%-*}/$arch
fragments=("$SKERRY_ROOT"/distro/kernel/{common,"$arch"}.config)
kbuild=(make -C "$source_tree" O="$build_tree" ARCH="$kernel_arch" -j"$(nproc)"
	CROSS_COMPILE="$(tool_prefix "$arch")" KBUILD_BUILD_USER=builder KBUILD_BUILD_HOST=localhost)
unset MAKEFLAGS

unpack() {
	with_progress "Unpacking Linux $version" \
		tar --extract --file /usr/src/$package.tar.xz --use-compress-program 'xz -T0' \
		--strip-components 1 --directory "$1"
}

configure() {
	local dropped
	mkdir -p "$build_tree"
	grep --no-filename '^CONFIG_' "${fragments[@]}" >"$build_tree/wanted.config"
	with_progress "Configuring Linux" \
		"${kbuild[@]}" KCONFIG_ALLCONFIG="$build_tree/wanted.config" allnoconfig
	if dropped=$(grep -vxFf "$build_tree/.config" "$build_tree/wanted.config"); then
		die "Kconfig dropped these options; enable what they depend on:"$'\n'"$dropped"
	fi
}

cached "$source_tree" unpack
lock "$build_tree"
key=$(content_key "${fragments[@]}" "$0")
if [[ $(cat "$build_tree/built-from" 2>/dev/null) != "$key" ]]; then
	rm -f "$build_tree/built-from"
	configure
	with_progress "Building Linux for $arch (about 10 minutes on two cores, the first time)" \
		"${kbuild[@]}" "$image" modules
	echo "$key" >"$build_tree/built-from"
fi

update "$build_tree/arch/$kernel_arch/boot/$image" "$out/vmlinuz"
while read -r object; do
	update "$build_tree/${object%.o}.ko" "$out/modules/$(basename "$object" .o).ko"
done <"$build_tree/modules.order"
ln -sfn "$build_tree" "$out/kdir"
