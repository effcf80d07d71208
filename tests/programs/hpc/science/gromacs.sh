#!/bin/sh
# Simulates a box of water with threads and then with MPI ranks. GROMACS and mpirun choose how many.
set -eu

# -reprod rules out the tuning by the clock that would change the last digits.
simulate() {
	name=$1
	shift
	"$@" mdrun -reprod -s water.tpr -deffnm "$name"
	grep -E '^(Running on|Using [0-9]+ (MPI|OpenMP))' "$name.log"
	grep -m 1 -A 3 'LJ (SR)' "$name.log"
	sha256sum "$name.gro"
}

gmx grompp -f /workloads/water.mdp -p /workloads/water.top -c /usr/share/gromacs/top/spc216.gro -o water.tpr >&2
simulate threads gmx
simulate ranks mpirun gmx_mpi
