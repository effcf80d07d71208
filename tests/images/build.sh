#!/bin/bash
# Usage: build.sh ARCH OUT
# Writes the test images to OUT/images, from Debian packages and the programs in OUT/bin.
# They are small and uncompressed, because an emulated node unpacks slowly.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

arch=$1
out=$2
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
umask 022

extract() {
	local root=$2
	unpack_debian "$arch" "$1" "$root"
	rm -rf "${root:?}"/{dev,etc/apt,usr/share,usr/lib/*/gconv,var}
	install --directory --mode=1777 "$root/tmp"
}

programs_base() {
	local root=$1 applet
	extract busybox-static,libc6,libgomp1,musl "$root"
	for applet in cat cp env nproc sh sleep sort uname; do
		ln -s busybox "$root/bin/$applet"
	done
}

numpy_base() {
	local root=$1 library
	extract python3-numpy "$root"
	# Package scripts would make these links.
	for library in "$root"/usr/lib/*/{blas,lapack}/*.so.3; do
		ln -sr "$library" "$(dirname "$library")/.."
	done
	# Keep Python, NumPy and the libraries that the workload loads.
	find "$root"/{bin,sbin,usr/bin,usr/sbin} -mindepth 1 ! -name 'python3*' -delete
	find "$root/usr/lib" -type d \( -name tests -o -name include -o -name f2py -o -name distutils \
		-o -name perl-base -o -name pydoc_data -o -name lib2to3 \) -prune -exec rm -r {} +
	find "$root/usr/lib" \( -name '*.a' -o -name '*.pyi' \) -delete
	rm -r "$root/usr/lib/python3.11/dist-packages" "$root"/usr/lib/*/lib{crypto,db,gssapi_krb5,krb5,sqlite3,ssl,zstd}[.-]*
	# Compiling on an emulated CPU would take most of the test's time.
	/usr/bin/python3 -m compileall -q --invalidation-mode unchecked-hash -s "$root" -p / "$root/usr/lib"
}

# patch FILE OFFSET BYTES overwrites part of a file.
patch() {
	printf '%b' "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

programs_top() {
	local root=$1
	install -D --target-directory "$root/bin" "$out"/bin/*
	install -D --mode=600 /dev/null "$root/etc/root-only"
	mkdir "$root/broken"
	head --bytes 2000 "$out/bin/probe" | install /dev/stdin "$root/broken/truncated"
	install "$out/bin/probe" "$root/broken/foreign"
	patch "$root/broken/foreign" 18 '\xf3\x00' # e_machine = EM_RISCV
	install --mode=644 "$out/bin/probe" "$root/broken/not-executable"
}

numpy_top() {
	install -D --mode=644 "$SKERRY_ROOT/tests/programs/numpy/workload.py" "$1/workload.py"
}

pack() {
	tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --file "$1" --directory "${@:2}"
}

base_layer() {
	local name=$1 cache=$2
	mkdir "$work/$name-base"
	"${name}_base" "$work/$name-base"
	pack "$cache/base.tar" "$work/$name-base" .
}

digest() {
	echo "\"sha256:$(sha256sum <"$1" | cut -d' ' -f1)\""
}

# image NAME writes a docker archive of two layers: NAME_base's, which is cached, and NAME_top's.
image() {
	local name=$1 parts=$work/$1 cache
	cache=$SKERRY_CACHE/test-images/$name-$arch-$(declare -f extract pack "${name}_base" | content_key -)
	cached "$cache" base_layer "$name"
	mkdir -p "$parts/top"
	"${name}_top" "$parts/top"
	pack "$parts/top.tar" "$parts/top" .
	cp "$cache/base.tar" "$parts"
	printf '{"architecture": "%s", "os": "linux", "config": {"Env": ["PATH=/bin:/usr/bin"]},
		"rootfs": {"type": "layers", "diff_ids": [%s, %s]}}' \
		"$arch" "$(digest "$parts/base.tar")" "$(digest "$parts/top.tar")" >"$parts/config.json"
	printf '[{"Config": "config.json", "RepoTags": ["skerry.local/test-%s:dev"], "Layers": ["base.tar", "top.tar"]}]' \
		"$name" >"$parts/manifest.json"
	pack "$work/$name.tar" "$parts" manifest.json config.json base.tar top.tar
	update "$work/$name.tar" "$out/images/$name.tar"
}

image programs
image numpy
