# shellcheck shell=bash
# Python and NumPy, cut down to what one workload and the tests of the package xemem load.

base() {
	local root=$1
	extract python3-numpy "$root"
	link_blas "$root"
	rm -r "${root:?}"/usr/{share,lib/*/gconv}
	# Keep Python, NumPy and the libraries that the workload loads.
	find "$root"/{bin,sbin,usr/bin,usr/sbin} -mindepth 1 ! -name 'python3*' -delete
	find "$root/usr/lib" -type d \( -name tests -o -name include -o -name f2py -o -name distutils \
		-o -name perl-base -o -name pydoc_data -o -name lib2to3 \) -prune -exec rm -r {} +
	find "$root/usr/lib" \( -name '*.a' -o -name '*.pyi' \) -delete
	rm -r "$root/usr/lib/python3.11/dist-packages" "$root"/usr/lib/*/lib{crypto,db,gssapi_krb5,krb5,sqlite3,ssl,zstd}[.-]*
	compile_python "$root"
}

top() {
	install -D --mode=644 "$SKERRY_ROOT/tests/programs/numpy/workload.py" "$1/workload.py"
	install -D --mode=644 --target-directory "$1/usr/lib/python3/dist-packages/xemem" "$SKERRY_ROOT"/kernel/xemem/python/xemem/*.py
	install --mode=644 "$SKERRY_ROOT/kernel/xemem/python/tests/test_on_node.py" "$1"
}
