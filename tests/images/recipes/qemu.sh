# shellcheck shell=bash
# The benchmark's peer: QEMU with its virtiofsd, and our program that boots a guest with them.

base() {
	extract qemu-system-x86,busybox-static "$1"
	ln -sf busybox "$1/bin/sh"
}

top() {
	install -D --target-directory "$1/bin" "$2/bin/measure"
	(cd "$SKERRY_ROOT" && GOARCH=${arch:?} go build -ldflags='-s -w' -o "$1/bin/" ./tests/programs/run-guest)
}
