# shellcheck shell=bash
# BusyBox, age and the job, as a recipe for scripts/debian-image.sh.

base() {
	extract busybox-static,age "$1"
	rm -rf "${1:?}"/usr/{share,lib/*/gconv}
	ln -s busybox "$1/bin/sh"
}

top() {
	install "$SKERRY_ROOT/examples/secure/job.sh" "$1"
}
