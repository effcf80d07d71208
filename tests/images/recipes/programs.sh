# shellcheck shell=bash
# Our test programs, and BusyBox.

base() {
	local root=$1 applet
	extract busybox-static,libc6,libgomp1,musl "$root"
	rm -r "${root:?}"/usr/{share,lib/*/gconv}
	for applet in cat cp env nproc sh sleep sort uname; do
		ln -s busybox "$root/bin/$applet"
	done
}

# patch FILE OFFSET BYTES overwrites part of a file.
patch() {
	printf '%b' "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

top() {
	local root=$1 out=$2
	install -D --target-directory "$root/bin" "$out"/bin/*
	install --mode=644 "$out"/*.ko "$root"
	install -D --mode=600 /dev/null "$root/etc/root-only"
	# Debian's musl would search only its own folders. These are musl's defaults, as in Alpine.
	echo /lib:/usr/local/lib:/usr/lib >"$root/etc/$(basename "$out"/musl/lib/ld-musl-* .so.1).path"
	[[ ${arch:?} != amd64 ]] || install -D --target-directory "$root/opt/stock" "$out/stock/libxpmem.so.0"
	mkdir "$root/broken"
	head --bytes 2000 "$out/bin/probe" | install /dev/stdin "$root/broken/truncated"
	install "$out/bin/probe" "$root/broken/foreign"
	patch "$root/broken/foreign" 18 '\xf3\x00' # e_machine = EM_RISCV
	install --mode=644 "$out/bin/probe" "$root/broken/not-executable"
}
