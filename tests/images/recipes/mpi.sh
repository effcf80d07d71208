# shellcheck shell=bash
# Open MPI, with HPCC, NetPIPE and hwloc's tools.

base() {
	local root=$1
	extract openmpi-bin,hpcc,netpipe-openmpi,hwloc-nox,dash,coreutils,grep "$root"
	add_accounts "$root"
	link_blas "$root"
	link_open_mpi "$root"
	rm -r "$root"/usr/lib/*/gconv
}

top() {
	cp -r "$SKERRY_ROOT/tests/programs/hpc/mpi" "$1/workloads"
	install -D --target-directory "$1/usr/bin" "$2/bin/measure"
}
