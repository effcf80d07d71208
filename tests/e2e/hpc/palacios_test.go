//go:build e2e && full

package hpc

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

var testsOfVMs = []func(*testing.T){
	TestHPCC, TestNetPIPE, TestRanksBindToTheGrantedCores,
	TestLAMMPS, TestGROMACS, TestMPI4Py, TestEightRanksShareTheirLibraries, TestPythonProcesses,
	TestBashPipelines, TestMakeWithGCC, TestJVM, TestBusyBoxOnMusl,
}

func TestPalaciosDoesAsRunc(t *testing.T) { h.Repeat(t, h.Palacios, testsOfVMs...) }
func TestHafniumDoesAsRunc(t *testing.T)  { h.Repeat(t, h.Hafnium, testsOfVMs...) }
