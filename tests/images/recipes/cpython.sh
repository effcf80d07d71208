# shellcheck shell=bash
# Python with the part of its own test suite that is about the operating system.

base() {
	local root=$1
	extract libpython3.11-testsuite,python3,dash,coreutils,netbase "$root"
	rm -r "${root:?}"/usr/{share,lib/*/gconv}
	add_accounts "$root"
	# Keep the modules that run, and the helpers and data that they use.
	local tests=$root/usr/lib/python3.11/test
	find "$tests" -mindepth 1 -maxdepth 1 -regextype posix-extended \
		\( -name 'test_*' -o -name '*data' -o -name '*tests' \) ! -name subprocessdata \
		! -regex '.*/test_(os|posix|signal|threading|subprocess|mmap|socket|select|multiprocessing.*)(\.py)?' \
		-exec rm -r {} +
	rm -r "$tests"/../{idlelib,tkinter,pydoc_data,{unittest,ctypes}/test} "$root"/usr/lib/*/lib{db-,sqlite3}*
	compile_python "$root"
}

top() {
	install -D --target-directory "$1/bin" "$2/bin/run-jobs"
	install -D --mode=644 "$SKERRY_ROOT/tests/programs/outside/cpython.py" "$1/cpython.py"
}
