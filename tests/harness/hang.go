package harness

import "time"

// HangAndDelete runs a pod whose co-kernel spins with interrupts masked, and deletes it.
func (n *Node) HangAndDelete() {
	n.t.Helper()
	n.InjectFaults()
	pod := n.NewPod(Kitten, nil, PodContainer("main", "probe", "call", Hang).Granted(Kitten, 1, 1))
	pod.AwaitLog("main", "calling")
	// The program prints before it makes the call.
	time.Sleep(time.Second)
	n.Kubectl("delete", "pod", pod.Name)
}
