# shellcheck shell=bash
# A second image with a shell, for tests that swap one image for another.

base() {
	extract busybox-static "$1"
}

top() {
	install --directory "$1/bin"
	ln -s busybox "$1/bin/sh"
}
