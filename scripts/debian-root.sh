# shellcheck shell=bash
# What recipes use to make a root from Debian's packages. Their scripts never run, so these do the same jobs.

# extract PACKAGE,... ROOT unpacks packages, without their documents.
extract() {
	local root=$2
	unpack_debian "${arch:?}" "$1" "$root"
	rm -rf "${root:?}"/{dev,etc/apt,usr/share/{doc,info,lintian,locale,man},var}
	install --directory --mode=1777 "$root"/{tmp,var/tmp}
}

# add_accounts ROOT adds root and nobody.
add_accounts() {
	mkdir -p "$1"/{etc,root}
	printf '%s\n' root:x:0:0:root:/root:/bin/sh nobody:x:65534:65534:nobody:/nonexistent:/bin/false >"$1/etc/passwd"
	printf '%s\n' root:x:0: nogroup:x:65534: >"$1/etc/group"
}

# link_blas ROOT picks the reference BLAS and LAPACK.
link_blas() {
	local library
	for library in "$1"/usr/lib/*/{blas,lapack}/*.so.3; do
		[[ ! -e $library ]] || ln -sr "$library" "$(dirname "$library")/.."
	done
}

# link_open_mpi ROOT picks Open MPI's launcher, and the PSM library that it loads on x86-64.
link_open_mpi() {
	local library
	for library in "$1"/usr/lib/libpsm1/libpsm_infinipath.so.1.*; do
		[[ ! -e $library ]] || ln -sr "$library" "$1/usr/lib/x86_64-linux-gnu/libpsm_infinipath.so.1"
	done
	ln -s mpirun.openmpi "$1/usr/bin/mpirun"
	ln -s mpiexec.openmpi "$1/usr/bin/mpiexec"
}

# compile_python ROOT does here what would take an emulated CPU most of a test's time.
compile_python() {
	/usr/bin/python3 -m compileall -q -x 'bad_?(coding|syntax)|lib2to3/tests' --invalidation-mode unchecked-hash \
		-s "$1" -p / "$1"/usr/lib/python3*
}
