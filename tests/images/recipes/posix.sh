# shellcheck shell=bash
# The Open POSIX Test Suite, compiled from Debian's source package. /posix/cases names its cases.

# fetch_suite FOLDER unpacks the sources there, with Debian's patches.
fetch_suite() {
	local pool patch
	pool=$(debian_mirror bookworm)pool/main/p/posixtestsuite/posixtestsuite_1.5.2
	/usr/lib/apt/apt-helper -qq -o APT::Sandbox::User= download-file \
		"$pool.orig.tar.gz" "$1/upstream.tar" SHA256:15a2185672127cba851d35ec9d538ff6148defdbb75f99c7e9c50aeba0f94757 \
		"$pool-8.debian.tar.xz" "$1/debian.tar" SHA256:56bcecc2e99f57b88ed493bd0d5e48f0731c85651b6fc41a60922c9e184864b3
	tar --extract --no-same-owner --file "$1/upstream.tar" --directory "$1" --strip-components 1
	tar --extract --no-same-owner --file "$1/debian.tar" --directory "$1"
	while read -r patch; do
		patch --silent --strip 1 --directory "$1" --input "debian/patches/$patch"
	done <"$1/debian/patches/series"
}

# compile_suite FOLDER leaves NAME.test beside each source that has a main(), or NAME.error if it does not build.
# The flags are the suite's own, less optimisation and warnings. The linker's flags halve the size of the image.
# The cases for asynchronous I/O rely on headers that glibc's aio.h once included.
compile_suite() (
	fetch_suite "$1"
	cd "$1" || exit
	# shellcheck disable=SC2016 # the inner shell expands these
	local compile='for source; do
		"$0" -O0 -w -pipe -std=gnu99 -D_POSIX_C_SOURCE=200112L -D_GNU_SOURCE -Iinclude "$source" -o "${source%.c}.test" \
			$(case $source in */aio_* | */lio_*) echo -include fcntl.h -include signal.h -include stddef.h ;; esac) \
			-s -Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=4096 2>"${source%.c}.error" && rm "${source%.c}.error"
	done; true'
	grep --recursive --files-with-matches --word-regexp --include '[0-9]*-*.c' main conformance functional stress >sources
	with_progress "Compiling the Open POSIX Test Suite for ${arch:?}" \
		xargs --arg-file sources --max-procs "$(nproc)" --max-args 20 sh -c "$compile" "$(tool_prefix "$arch")gcc"
)

base() {
	local root=$1 suite applet
	suite=$SKERRY_CACHE/posix-suite/$arch-$(declare -f fetch_suite compile_suite | content_key -)
	cached "$suite" compile_suite
	# These three need SCHED_SPORADIC, which Linux lacks.
	! find "$suite" -name '*.error' | grep -vE '/(sched_h/10-1|sched_setparam/25-[34])\.error$' ||
		die "some cases did not compile; the files above say why"

	extract busybox,libc-bin,libgcc-s1 "$root"
	rm -r "${root:?}"/usr/{share,lib/locale,lib/*/gconv}
	add_accounts "$root"
	for applet in cat ls rm sh sleep; do
		ln -s busybox "$root/bin/$applet"
	done

	mkdir "$root/posix"
	(
		cd "$suite" || exit
		# The other scripts only print a remark, and would count as passes.
		grep --recursive --files-with-matches --include '[0-9]*-[0-9]*.sh' '^conformance/' conformance >"$root/posix/cases"
		find conformance functional stress -name '[0-9]*-[0-9]*.test' ! -name '*-buildonly*' >>"$root/posix/cases"
		sort --output "$root/posix/cases" "$root/posix/cases"
		# Some cases start a helper, or open a file of the source tree.
		{
			cat "$root/posix/cases"
			find conformance -name '*-buildonly.test' -path '*/interfaces/*'
			printf 'conformance/interfaces/%s\n' fork/messcat_src.txt mlockall/3-7.c sched_setparam/{9,10}-1.c
		} | xargs cp --parents --target-directory "$root/posix"
	)
	chmod -R a+rx "$root/posix"
}

top() {
	install -D --target-directory "$1/bin" "$2/bin/run-jobs"
}
