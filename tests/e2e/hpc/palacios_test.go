//go:build e2e && full

package hpc

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestPalaciosDoesAsRunc(t *testing.T) {
	h.Repeat(t, h.Palacios,
		TestHPCC, TestNetPIPE, TestRanksBindToTheGrantedCores,
		TestLAMMPS, TestGROMACS, TestMPI4Py, TestEightRanksShareTheirLibraries, TestPythonProcesses,
		TestBashPipelines, TestMakeWithGCC, TestJVM, TestBusyBoxOnMusl,
	)
}
