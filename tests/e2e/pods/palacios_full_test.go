//go:build e2e && full

package pods

import (
	"fmt"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

var testsOfVMs = []func(*testing.T){
	TestGoServerAnswersOnThePodsAddress,
	TestInitContainersAndSidecarsShareVolumes,
	TestEveryKindOfVolume,
	TestConfigMapAndSecretUpdatesReachARunningPod,
	TestRunningOutOfMemoryIsOOMKilledAndSparesTheSidecar,
	TestContainerdRestartLosesNoLineAndNoExitStatus,
	TestRenewedServiceAccountTokenReachesARunningPod,
}

func TestPalaciosDoesAsRunc(t *testing.T) { h.Repeat(t, h.Palacios, testsOfVMs...) }
func TestHafniumDoesAsRunc(t *testing.T)  { h.Repeat(t, h.Hafnium, testsOfVMs...) }

func TestPalaciosGivesThePodsGrantsWhateverTheNativeLimits(t *testing.T) {
	limited := func(container h.Object, blocks int) h.Object {
		return container.Limits(h.Object{"cpu": "500m", "memory": "64Mi", h.Cores: 1, h.Blocks: blocks})
	}
	pod := cluster(t).NewPod(h.Palacios, nil, limited(probe("grant"), 1),
		limited(h.PodContainer("filler", "sh", "-c", "nproc; cat /sys/fs/cgroup/cpu.max; exec probe hold 200"), 3))
	h.Equal(t, "grant", h.Decode[h.Grant](t, pod.Output("main")).IsGuest(2, 4*h.Block), nil)
	pod.AwaitLog("filler", "ready")
	h.Equal(t, "log", pod.Log("filler"), "2\nmax 100000\nready\n")
}

func TestPalaciosRestartsAFailedContainerInTheSameGuest(t *testing.T) {
	n := cluster(t)
	const script = `cd /shared; cmp -s boot /proc/sys/kernel/random/boot_id && exit; cat /proc/sys/kernel/random/boot_id >boot; exec probe segfault`
	pod := n.NewPod(h.Palacios, h.Object{"restartPolicy": "OnFailure", "volumes": []h.Object{{"name": "shared", "emptyDir": h.Object{}}}},
		h.PodContainer("main", "sh", "-c", script).With(mounting("shared")).Granted(h.Palacios, 1, 1))
	h.Within(t, 2*h.Patience, func() error {
		if status := pod.Status(); status.Phase != "Succeeded" {
			return fmt.Errorf("the pod's status is %+v", status)
		}
		return nil
	})
	h.Equal(t, "restarts", pod.Container("main").RestartCount, 1)
}

func TestPalaciosFailsEveryContainerOfADeadGuestWithAReason(t *testing.T) {
	for reason, script := range map[string]string{
		"the guest panicked: ": tell("trigger", "exit 0"),
		"back ends":            `kill -KILL "$(pidof devices)"`,
	} {
		t.Run(reason, func(t *testing.T) {
			n := cluster(t)
			culprit := h.PodContainer("main", "sh", "-c", "probe watch /control/trigger; insmod /misdeed.ko deed=panic").
				With(mounting("control")).With(h.Object{"securityContext": h.Object{"privileged": true}})
			pod := n.NewPod(h.Palacios, controlVolume(n), culprit.Granted(h.Palacios, 2, 1), job(h.Runc, "sidecar"))
			pod.AwaitLog("main", "ready")
			pod.AwaitLog("sidecar", "ready")
			n.Sh(script)
			for _, name := range []string{"main", "sidecar"} {
				end := pod.AwaitEnd(name)
				if end.ExitCode == 0 || end.Reason == "OOMKilled" {
					t.Errorf("the end of %s was reported as %+v", name, end)
				}
				h.Contains(t, end.Message, "the VM crashed: ", reason)
			}
			n.AwaitIdlePool()
			n.AwaitAllocatable(2, 16)
		})
	}
}

func TestPalaciosRefusesPodsByName(t *testing.T) {
	n := cluster(t)
	for _, field := range []string{"hostNetwork", "hostPID"} {
		t.Run(field, func(t *testing.T) {
			n.For(t).NewPod(h.Palacios, h.Object{field: true}, probe("grant").Granted(h.Palacios, 1, 1)).AwaitEvent("does not support " + field)
		})
	}
	n.NewPod(h.Palacios, nil, probe("grant")).AwaitEvent("has no grant")
	n.AwaitIdlePool()
}
