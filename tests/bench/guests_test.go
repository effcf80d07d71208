//go:build e2e

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

// hypervisor runs a guest of two vCPUs and 512 MiB, with a network.
type hypervisor interface {
	// launcher is a command of the node that runs its arguments as a container of a new guest.
	launcher(image h.Image) string
	// timeStarts prints samples of "start".
	timeStarts(rounds string) string
	// These are about the guest that is running.
	exits() int64
	overhead() int64
	cpus() []int
}

// held returns the bytes that processes hold of Linux's memory, less what they share: that is the peer's guest.
func held(n *h.Node, pids string) int64 {
	return 1024 * n.Number(`for pid in `+pids+`; do cat /proc/$pid/status; done | awk '/^(RssAnon|RssFile|VmPTE):/ { sum += $2 } END { print sum }'`)
}

// ours is palacios or hafnium.
type ours struct {
	*h.Node
	runtime h.Runtime
}

// Without the volume, a secure guest would keep /tmp in its own memory.
func (p ours) launcher(image h.Image) string {
	p.Load(image)
	return fmt.Sprintf("nerdctl run --rm --runtime %s --cpus 2 --memory 512m --cpuset-cpus 0,1 --security-opt seccomp=unconfined --volume /tmp %s", p.runtime.Shim(), image.Reference())
}

func (p ours) timeStarts(rounds string) string {
	command := fmt.Sprintf("ctr --namespace k8s.io run --rm --cpus 2 --runtime %s %s start probe grant", p.runtime.Shim(), h.Programs.Reference())
	return p.Sh(`taskset 3 "$1" "$2" start "$3"`, p.Upload("tests/bin/measure"), rounds, command)
}

func (p ours) exits() (sum int64) {
	for _, count := range p.OnlyEnclave().Exits {
		sum += int64(count)
	}
	return sum
}

// Of a small guest's grant, the co-kernel keeps 4 MiB.
func (p ours) overhead() int64 {
	return 4*h.MiB + held(p.Node, `$(pidof containerd-shim-palacios-v2 devices pause)`)
}

func (p ours) cpus() []int { return p.OnlyEnclave().Cores }

// kvm is a container that stays, so that the peer is not charged for starting one.
type kvm struct {
	*h.Node
	container string
}

func newKVM(n *h.Node) kvm {
	n.Sh(`cd /usr/lib/modules; for module in irqbypass kvm kvm-amd vhost_iotlb vhost vhost_net vhost_vsock; do insmod $module.ko; done`)
	for _, image := range []h.Image{h.Programs, "mpi"} {
		n.Load(image)
		// A runtime would provide these two files. Without them, mpirun waits for a name server.
		n.Sh(`mkdir -p "$2"; ctr --namespace k8s.io images mount --rw "$1" "$2"
			echo 127.0.0.1 localhost run-guest >"$2/etc/hosts"; : >"$2/etc/resolv.conf"`, image.Reference(), "/var/roots/"+string(image))
	}
	// Its guest gets large pages too. virtiofsd needs that memory to be shared.
	n.Sh(`echo always >/sys/kernel/mm/transparent_hugepage/shmem_enabled`)
	container := h.Container{Image: "qemu", Command: []string{"busybox", "sleep", "100000"}}
	return kvm{n, n.Detach(h.Runc, container.With("--privileged --net bridge --volume /usr/lib/skerry/guest:/usr/lib/skerry/guest:ro --volume /var/roots:/roots"))}
}

// Only the vCPUs leave Linux's first two CPUs.
func (k kvm) inside() string { return "nerdctl exec " + k.container + " busybox taskset 3 " }

func runGuest(image h.Image) string {
	return "run-guest -kvm 2 -cores 2 -blocks 4 -root /roots/" + string(image)
}

func (k kvm) launcher(image h.Image) string { return k.inside() + runGuest(image) }

func (k kvm) timeStarts(rounds string) string {
	return k.Sh(k.inside()+`measure "$1" start "$2"`, rounds, runGuest(h.Programs)+" probe grant")
}

func (k kvm) exits() int64 { return k.Number(k.inside() + "run-guest -kvm-exits") }

func (k kvm) overhead() int64 { return held(k.Node, `$(pidof qemu-system-x86_64 virtiofsd)`) }

func (k kvm) cpus() []int { return []int{2, 3} }

// trial takes one hypervisor's samples.
type trial struct {
	session
	hypervisor
}

// forBoth boots a node on which CPUs 0 and 1 are for Linux's own work, 2 and 3 for KVM, and the rest for the pool.
func forBoth(t *testing.T, report *Report, flags []string, take func(trial)) {
	n := h.Up(t, append([]string{"--no-kubernetes", "--cpus", "6", "--pool-cores", "2"}, flags...)...)
	n.Spoil()
	h.Equal(t, "Linux's CPUs", n.OnlineCPUs(), []int{0, 1, 2, 3})
	// The neighbour gets this module to load, because KVM needs its usual one.
	n.Sh(`taskset -ap 3 "$(pidof containerd)"; rmmod xemem`)
	n.Load(h.Programs)
	for _, name := range []string{Palacios, KVM} {
		t.Run(name, func(t *testing.T) {
			run := trial{session{side{name: name}, t, n.For(t), report}, ours{n.For(t), h.Palacios}}
			if name == KVM {
				run.hypervisor = newKVM(run.node)
			}
			take(run)
		})
	}
}

func TestComparePalaciosWithKVM(t *testing.T) {
	if h.Arch() != "amd64" {
		t.Skip("the peer is for x86-64: under the monitor, arm64 has no KVM")
	}
	h.MultiplyPatience(t, 5)
	report := NewGuestReport(describeMachine())
	forBoth(t, report, nil, func(r trial) {
		r.record(warm(r.timeStarts("4"), 1), "")
		r.throughput()
		r.hpcc()
		r.underLoad()
	})
	// The plugin would slow all that is timed.
	marks := h.NewMarks(t)
	forBoth(t, report, marks.Flags(), func(r trial) { r.instructions(marks) })
	conclude(t, report, "bench-guests.json")
}

func (r trial) launch(image h.Image, script string) *h.Process {
	return r.node.Exec("sh", "-c", r.launcher(image)+` sh -ec "$1"`, "sh", script)
}

func (r trial) throughput() {
	const rounds = "4"
	address := r.node.Sh(`ip -4 -o address show eth0 | sed 's|.* inet \([0-9.]*\).*|\1|'`)
	server := r.node.Exec("taskset", "3", r.node.Upload("tests/bin/measure"), rounds, "serve", address)
	server.Await("ready")
	result := r.launch(h.Programs, fmt.Sprintf(`cd /tmp; measure %s network %s; measure %[1]s file 32
		OMP_PROC_BIND=true stream 4000000 6 2>&1 >checked; cat checked >&2`, rounds, address)).Wait()
	h.Contains(r.t, result.Stderr, "2 threads, 4000000 elements, 0 wrong\n")
	server.Output()
	r.record(dropFirstOfEach(result.Stdout), "")
}

// dropFirstOfEach is warm for samples of several instruments.
func dropFirstOfEach(lines string) (rest string) {
	seen := map[string]bool{}
	for line := range strings.Lines(lines) {
		name, _, _ := strings.Cut(line, " ")
		if seen[name] {
			rest += line
		}
		seen[name] = true
	}
	return rest
}

func (r trial) hpcc() {
	lines, err := HPCCSamples(r.launch("mpi", "cd /tmp; export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1; /workloads/hpcc.sh").Output())
	if err != nil {
		r.t.Fatal(err)
	}
	r.record(lines, "")
}

// In this script the guest idles, computes on both vCPUs, and then looks for detours.
func (r trial) underLoad() {
	guest := r.launch(h.Programs, `echo idle; sleep 8; probe spin & first=$!; probe spin >/dev/null & sleep 45
		kill $first $!; measure 5 detours 2`)
	guest.Await("idle")
	r.record(fmt.Sprintf("exits-start %d\noverhead %g\n", r.exits(), float64(r.overhead())/h.MiB), "")

	guest.Await("ready")
	noisy := r.node.Exec("env", "MODULE=/usr/lib/skerry/xemem.ko", "taskset", "3", "sh", "-c", h.NoisyNeighbour)
	noisy.Await("ready")
	for range 3 {
		// Asking takes time too, so the count is scaled to the time between the answers.
		before, start := r.exits(), time.Now()
		time.Sleep(8 * time.Second)
		r.record(fmt.Sprintf("exits-computing %.0f\n", float64(r.exits()-before)*10/time.Since(start).Seconds()), "")
	}
	r.record(strings.TrimPrefix(guest.Output(), "idle\nready\n"), "")
	r.node.Sh(`touch /tmp/quiet`)
	noisy.Output()
}

// The count is that of the vCPUs' cores, so it includes the hypervisor and the guest's kernel.
func (r trial) instructions(marks *h.Marks) {
	r.countInstructions(marks, "instructions", h.Programs, "", "compute 200")
}

func (r trial) countInstructions(marks *h.Marks, row string, image h.Image, setUp, instrument string) {
	const rounds = 4
	guest := r.launch(image, fmt.Sprintf("%s\necho ready; sleep 3; measure %d %s", setUp, rounds, instrument))
	guest.Await("ready")
	cpus := r.cpus()
	guest.Output()
	var lines string
	for range rounds {
		counts := marks.Between(r.t)
		lines += fmt.Sprintln(row, float64(counts[cpus[0]]+counts[cpus[1]])/1e6)
	}
	r.record(warm(lines, 1), "")
}
