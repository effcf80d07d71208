# shellcheck shell=bash
# LAMMPS, GROMACS, and Python with mpi4py.

base() {
	local root=$1
	extract lammps,gromacs,python3-mpi4py,dash,coreutils,grep "$root"
	add_accounts "$root"
	link_blas "$root"
	link_open_mpi "$root"
	# No workload opens these: data sets, a Fortran compiler, and GROMACS in double precision.
	rm -r "$root"/usr/share/{fonts,javascript,lammps} "$root"/usr/{include,lib/gcc,lib/*/gconv}
	rm -f "$root"/usr/bin/{*-linux-gnu-*,gmx*_d} "$root"/usr/lib/*/lib{gromacs*_d,*san,gprofng,isl}.so*
	find "$root/usr/lib" -name '*.a' -delete
	compile_python "$root"
}

top() {
	cp -r "$SKERRY_ROOT/tests/programs/hpc/science" "$1/workloads"
}
