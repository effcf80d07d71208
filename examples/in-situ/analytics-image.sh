# shellcheck shell=bash
# The analytics image, as a recipe for scripts/debian-image.sh.

# Python, NumPy and Pillow, and the few commands that "kubectl cp" needs.
base() {
	local root=$1 command
	extract python3-numpy,python3-pil,busybox "$root"
	link_blas "$root"
	add_accounts "$root"
	rm -rf "${root:?}"/usr/{share,lib/*/{gconv,perl}}
	rm -rf "$root"/usr/lib/*/lib{crypto,db,gssapi_krb5,krb5,perl,sqlite3,ssl}[.-]*
	find "$root"/{bin,sbin,usr/bin,usr/sbin} -mindepth 1 ! -name 'python3*' ! -name busybox -delete
	for command in cat ls sh tar; do
		ln -s busybox "$root/bin/$command"
	done
	find "$root/usr/lib" -type d \( -name tests -o -name include -o -name f2py -o -name distutils \
		-o -name perl-base -o -name pydoc_data -o -name lib2to3 \) -prune -exec rm -r {} +
	find "$root/usr/lib" \( -name '*.a' -o -name '*.pyi' \) -delete
	compile_python "$root"
}

top() {
	local root=$1
	install -D --mode=644 --target-directory "$root/usr/lib/python3/dist-packages/xemem" \
		"$SKERRY_ROOT"/kernel/xemem/python/xemem/{*.py,py.typed}
	install --mode=644 "$SKERRY_ROOT/examples/in-situ/analytics.py" "$root"
	install --directory --mode=1777 "$root/pictures"
	compile_python "$root"
}
