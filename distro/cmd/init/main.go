// Command init is the first process of a Skerry node. It boots the node, keeps
// its services running, and shuts it down.
package main

import (
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/distro/nodeconfig"
)

type node struct {
	config   *nodeconfig.Config
	children *supervisor
}

var bootSteps = []struct {
	name string
	run  func(*node) error
}{
	{"mount the file systems", (*node).mountFileSystems},
	{"read the configuration", (*node).readConfig},
	{"set up the kernel", (*node).setUpKernel},
	{"load skerry.ko and xemem.ko", (*node).loadModules},
	// Before anything fragments memory, and before the kubelet counts the CPUs.
	{"reserve the pool", (*node).reservePool},
	{"set up the network", (*node).setUpNetwork},
	{"open the development door", (*node).openDoor},
	{"start containerd", (*node).startContainerd},
	{"start the kubelet", (*node).startKubelet},
	{"start kube-proxy", (*node).startKubeProxy},
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("init: ")
	if os.Getpid() != 1 {
		log.Fatal("this program must be the first process of a node")
	}
	// The signals of BusyBox's reboot, poweroff and halt, and of the power button.
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)

	n := &node{children: newSupervisor()}
	go n.boot()
	n.shutDown(<-stop)
}

// boot stops at the first step that fails. The node stays up, to show why.
func (n *node) boot() {
	for _, step := range bootSteps {
		start := time.Now()
		if err := step.run(n); err != nil {
			log.Printf("%s: cannot %s: %v", nodeconfig.FailedMessage, step.name, err)
			return
		}
		log.Printf("%s (%.2f s)", step.name, time.Since(start).Seconds())
	}
	log.Print(nodeconfig.ReadyMessage)
}

func configPath(name string) string {
	return filepath.Join(stateMount, nodeconfig.Dir, name)
}

func (n *node) readConfig() (err error) {
	n.config, err = nodeconfig.Load(configPath(nodeconfig.NodeFile))
	return err
}

func (n *node) shutDown(cause os.Signal) {
	const gracePeriod = 3 * time.Second
	log.Print("shutting down")
	n.children.stopRestarting()
	_ = unix.Kill(-1, unix.SIGTERM)
	time.Sleep(gracePeriod)
	_ = unix.Kill(-1, unix.SIGKILL)
	unix.Sync()

	action := unix.LINUX_REBOOT_CMD_POWER_OFF
	if cause == unix.SIGTERM {
		action = unix.LINUX_REBOOT_CMD_RESTART
	}
	log.Fatal(unix.Reboot(action))
}
