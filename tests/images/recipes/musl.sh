# shellcheck shell=bash
# BusyBox on musl, with no glibc, as in Alpine. Debian links its BusyBox with glibc, so this builds the source.

busybox_options=(
	BUSYBOX LFS SH_IS_ASH ASH_ECHO ASH_TEST ASH_JOB_CONTROL FEATURE_SH_MATH
	AWK CAT FIND GREP GUNZIP GZIP KILL MKDIR NPROC SED SEQ SLEEP SORT TAR TIMEOUT XARGS
	FEATURE_FIND_EXEC FEATURE_FIND_TYPE FEATURE_SEAMLESS_GZ FEATURE_TAR_CREATE
)

# fetch_busybox FOLDER uses package lists of its own, because the machine's may name no sources.
fetch_busybox() (
	local apt=(apt-get -o Dir::Etc::SourceList="$1/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o Dir::State::Lists="$1/lists" -o Dir::Cache="$1")
	mkdir -p "$1/lists/partial"
	cd "$1" || exit
	echo "deb-src $(debian_mirror bookworm) bookworm main" >sources.list
	"${apt[@]}" update && "${apt[@]}" source busybox && mv busybox-*/ source
)

base() {
	local root=$1 folder=${work:?}/busybox triplet headers option build
	triplet=$("$(tool_prefix "${arch:?}")gcc" -dumpmachine)
	# musl's specs hide the kernel's headers; search them last.
	headers="-idirafter /usr/$triplet/include -idirafter /usr/include/$triplet -idirafter /usr/include"
	build=(env -u ARCH -u MAKEFLAGS make -C "$folder/source" -j"$(nproc)" CONFIG_PREFIX="$root"
		CROSS_COMPILE="$triplet-" CC="$triplet-gcc -specs $2/musl/specs $headers")
	extract musl "$root"
	add_accounts "$root"
	with_progress "Fetching BusyBox's source" fetch_busybox "$folder"
	with_progress "Configuring BusyBox" "${build[@]}" allnoconfig
	for option in "${busybox_options[@]}"; do
		sed -i "s/^# CONFIG_$option is not set/CONFIG_$option=y/" "$folder/source/.config"
	done
	with_progress "Configuring BusyBox's applets" "${build[@]}" oldconfig
	with_progress "Building BusyBox for $arch" "${build[@]}"
	with_progress "Installing BusyBox" "${build[@]}" install
}

top() {
	cp -r "$SKERRY_ROOT/tests/programs/hpc/musl" "$1/workloads"
}
