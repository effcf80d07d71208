//go:build e2e

package hpc

import (
	"regexp"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestHPCC(t *testing.T) {
	// The other tests seed their data from the clock.
	repeatable := regexp.MustCompile(`(?m)^HPL_\w+norm\w=.*`)
	agree(t, job(mpi, "/workloads/hpcc.sh"), func(t *testing.T, r h.Result) []string {
		h.Equal(t, "warnings", r.Stderr, "")
		h.Contains(t, r.Stdout, "\nSuccess=1\n", "\nCommWorldProcs=2\n", "\nHPL_RnormI=", "...... PASSED\n",
			" 5 tests completed and passed residual checks", "Solution Validates", "\nMPIFFT_maxErr=",
			"\nMPIRandomAccess_Errors=0\n", "\nMPIRandomAccess_LCG_Errors=0\n")
		h.Equal(t, "failed checks", regexp.MustCompile(`.*(FAILED|\(failed\)|with error [^0]).*`).FindAllString(r.Stdout, -1), nil)
		return repeatable.FindAllString(r.Stdout, -1)
	})
}

func TestNetPIPE(t *testing.T) {
	// With -i, NetPIPE checks each message's contents.
	netpipe := job(mpi, "mpirun", "NPopenmpi", "-i", "-n", "5", "-p", "0", "-u", "1048576")
	agree(t, netpipe, func(t *testing.T, r h.Result) string {
		h.Contains(t, r.Stderr, " 5 bytes      5 times -->  Integrity check passed", " 786433 bytes      5 times -->  Integrity check passed")
		return r.Stderr
	})
}

func TestLAMMPS(t *testing.T) {
	agree(t, job(science, "mpirun", "lmp", "-in", "/workloads/melt.lammps"), func(t *testing.T, r h.Result) string {
		h.Equal(t, "warnings", r.Stderr, "")
		h.Contains(t, r.Stdout, " on 2 procs for 60 steps", "\nresult: 500 atoms, step 60, temperature ")
		return regexp.MustCompile(`\nresult: .*`).FindString(r.Stdout)
	})
}

func TestGROMACS(t *testing.T) {
	agree(t, job(science, "/workloads/gromacs.sh"), func(t *testing.T, r h.Result) string {
		h.Contains(t, r.Stdout, "Using 2 OpenMP threads", "threads.gro\n", "Using 2 MPI processes", "ranks.gro\n")
		h.Equal(t, "runs that found two cores", strings.Count(r.Stdout, "with total 2 cores"), 2)
		return r.Stdout
	})
}

func TestMPI4Py(t *testing.T) {
	prints(t, job(science, "mpirun", "python3", "/workloads/messages.py"),
		"object [{'from': 1}, {'from': 0}]", "sum [3, 3]", "large message [True, True]", "one-sided [101, 100]",
		"file [2442046438, 2442046438]")
}
