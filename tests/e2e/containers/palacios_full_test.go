//go:build e2e && full

package containers

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

var testsOfVMs = []func(*testing.T){
	TestPlainRun,
	TestStreamsAndExitCodePassThrough,
	TestSlowReaderGetsAllOutput,
	TestSignalsPassThrough,
	TestOnlyKillEndsAProgramWithoutHandlers,
	TestSegmentationFaultGives139,
	TestShellPipelines,
	TestScriptAsEntryPoint,
	TestBusyBox,
	TestOpenMPStream,
	TestPythonWithNumPy,
	TestCredentialsAndMountsHold,
	TestSeccompProfileHoldsForLocalAndDelegatedCalls,
	TestResourceLimitsHold,
	TestSharedMemorySizeFollowsTheFlag,
	TestHooksRunInOrderWithTheContainersState,
	TestFailingHookRefusesTheContainer,
	TestStatisticsFollowExecPauseAndResume,
	TestMixedEndingsLeaveNothingBehind,
}

func TestPalaciosDoesAsRunc(t *testing.T) { h.Repeat(t, h.Palacios, testsOfVMs...) }
func TestHafniumDoesAsRunc(t *testing.T)  { h.Repeat(t, h.Hafnium, testsOfVMs...) }

func TestPalaciosRefusesByNameAndLeaksNothing(t *testing.T) {
	n := node(t)
	n.ExpectNoLeaks()
	for flags, cause := range map[string]string{
		"--net host":  "does not support hostNetwork (--network host)",
		"--pid host":  "does not support hostPID (--pid host)",
		"--memory 3g": "are free",
		"--cpus 1.5":  "whole cores",
	} {
		h.Refused(t, n.Run(h.Palacios, h.Probe("grant").With(flags)), cause)
	}
}

// backEnds returns the pid of a guest's back ends, which share a cgroup with its task.
func backEnds(n *h.Node, c h.Running) string {
	return n.Sh(`task=$(nerdctl inspect --format '{{.State.Pid}}' "$1")
		for pid in $(pidof devices); do
			if [ "$(cat /proc/$pid/cgroup)" = "$(cat /proc/$task/cgroup)" ]; then echo "$pid"; exit; fi
		done
		echo "no back ends are in the cgroup of task $task" >&2; exit 1`, c.Name)
}
