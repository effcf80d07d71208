# shellcheck shell=bash
# OpenJDK's runtime.

base() {
	local root=$1
	extract openjdk-17-jre-headless,dash "$root"
	add_accounts "$root"
	ln -sr "$root"/usr/lib/jvm/java-17-openjdk-*/bin/java "$root/usr/bin/java"
	# No workload opens these: fonts, the classes of older releases, and an archive for heaps over 32 GiB.
	rm -rf "$root"/usr/{share/fonts,lib/*/gconv} "$root"/usr/lib/jvm/*/lib/{ct.sym,server/classes_nocoops.jsa}
}

# unpack_compiler FOLDER unpacks a runtime for this machine, because compiling on an emulated CPU is slow.
unpack_compiler() {
	local link
	arch=$(dpkg --print-architecture) extract openjdk-17-jre-headless "$1"
	find "$1/usr/lib/jvm" -lname '/etc/*' | while read -r link; do
		ln -sfr "$1$(readlink "$link")" "$link"
	done
}

top() {
	local compiler launcher
	compiler=$SKERRY_CACHE/test-javac/$(content_key "${BASH_SOURCE[0]}")
	cached "$compiler" unpack_compiler
	launcher=("$compiler"/usr/lib/jvm/java-17-openjdk-*/bin/java)
	"${launcher[0]}" --module jdk.compiler/com.sun.tools.javac.Main \
		-Xlint:all -Werror -d "$1/workloads" "$SKERRY_ROOT/tests/programs/hpc/java/Workload.java"
}
