//go:build e2e && full

package kubectl

import (
	"fmt"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestFailedLivenessProbeGivesTermAndThenTheGracePeriod(t *testing.T) {
	cluster(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		const stubborn = `trap 'echo term; sleep 3; echo still here' TERM; echo ready; touch /tmp/sick; while :; do sleep 1; done`
		check := h.Object{
			"exec":          h.Object{"command": []string{"sh", "-c", "test ! -e /tmp/sick"}},
			"periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 30,
		}
		pod := n.NewPod(runtime, h.Object{"terminationGracePeriodSeconds": 8},
			shell("main", stubborn).With(h.Object{"livenessProbe": check}).Granted(runtime, 1, 1))
		h.Equal(t, "exit code", pod.AwaitEnd("main").ExitCode, 137)
		h.Equal(t, "log", pod.Log("main"), "ready\nterm\nstill here\n")
		pod.AwaitEvent("Liveness probe failed")
	})
}

// The two take turns through a mapping, without a system call. The first then fills what is left.
const sharer = `
import errno, mmap, os, sys
me = int(sys.argv[1])
file = os.open("/dev/shm/turn", os.O_RDWR | os.O_CREAT)
os.ftruncate(file, 4096)
turn = mmap.mmap(file, 4096)
for count in range(me, 20, 2):
    while turn[0] != count:
        pass
    turn[0] = count + 1
size = os.statvfs("/dev/shm")
print(size.f_blocks * size.f_frsize >> 20, "MiB")
if me == 0:
    try:
        os.posix_fallocate(file, 0, (size.f_blocks + 1) * size.f_frsize)
    except OSError as error:
        print(errno.errorcode[error.errno])
    os.posix_fallocate(file, 0, 8 << 20)
`

func TestSharedMemoryHasItsSizeAndJoinsContainers(t *testing.T) {
	cluster(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		n.Load(h.NumPy)
		python := func(name, turn string, fields h.Object) h.Object {
			return h.PodContainer(name, "python3", "-c", sharer, turn).With(fields).With(h.Object{"image": h.NumPy.Reference()})
		}
		// Under kitten, the first pod joins an enclave to Linux, and the second to another enclave.
		plain := n.NewPod(runtime, nil, python("first", "0", nil).Granted(runtime, 1, 1), python("second", "1", nil))
		h.Equal(t, "logs", plain.Output("first")+plain.Output("second"), "64 MiB\nENOSPC\n64 MiB\n")

		volume := h.Object{"name": "shm", "emptyDir": h.Object{"medium": "Memory", "sizeLimit": "16Mi"}}
		mount := h.Object{"volumeMounts": []h.Object{{"name": "shm", "mountPath": "/dev/shm"}}}
		sized := n.NewPod(runtime, h.Object{"volumes": []h.Object{volume}},
			python("first", "0", mount).Granted(runtime, 1, 1), python("second", "1", mount).Granted(runtime, 1, 1))
		h.Equal(t, "logs", sized.Output("first")+sized.Output("second"), "16 MiB\nENOSPC\n16 MiB\n")
	})
}

func TestTopShowsTimeAndMemory(t *testing.T) {
	n := cluster(t)
	// Both pods run at once, since metrics-server takes half a minute to report one.
	pods := map[h.Runtime]h.Pod{}
	for _, runtime := range []h.Runtime{h.Runc, h.Class()} {
		pods[runtime] = n.NewPod(runtime, nil, shell("main", `probe hold 100 & exec probe spin`).Granted(runtime, 1, 2))
	}
	n.UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		h.Within(t, 2*h.Patience, func() error {
			r := n.Dev("kubectl", "top", "pod", pods[runtime].Name, "--no-headers").Wait()
			var millicores, mebibytes int
			_, err := fmt.Sscanf(strings.TrimPrefix(r.Stdout, pods[runtime].Name), "%dm %dMi", &millicores, &mebibytes)
			if err != nil || millicores < 500 || millicores > 1200 || mebibytes < 100 || mebibytes > 140 {
				return fmt.Errorf("want about one core and 100 MiB, got %v", r)
			}
			t.Log(r.Stdout)
			return nil
		})
	})
}
