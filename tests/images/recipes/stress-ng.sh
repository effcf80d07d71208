# shellcheck shell=bash
# Debian's stress-ng.

base() {
	local root=$1
	extract stress-ng,busybox "$root"
	rm -r "${root:?}"/usr/{share,lib/*/gconv}
	ln -sf busybox "$root/bin/sh"
	add_accounts "$root"
}

top() {
	install -D --target-directory "$1/bin" "$2/bin/run-jobs"
}
