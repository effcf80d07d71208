package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/ttrpc"
	"github.com/mdlayher/vsock"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/vm"
	"skerry.io/skerry/runtime-shim/vm/namespace"
	"skerry.io/skerry/runtime-shim/vm/network"
)

const (
	guestCID                   = 3
	filesSocket, controlSocket = "/tmp/virtiofsd.sock", "/tmp/qmp.sock"
	// These are the back ends' arguments, less those about Skerry's own machine.
	kernelArguments = "root=/dev/vda ro rootfstype=squashfs init=/sbin/agent quiet panic=-1 printk.devkmsg=on swiotlb=noforce " +
		"8250.nr_uarts=0 pci=off tsc=reliable clocksource=tsc no_timer_check"
)

// retry calls attempt until it succeeds, as often as the shim dials a guest.
func retry[T any](ctx context.Context, attempt func() (T, error)) (T, error) {
	for {
		result, err := attempt()
		if err == nil || ctx.Err() != nil {
			return result, err
		}
		time.Sleep(25 * time.Millisecond)
	}
}

// askQEMU sends one command of QEMU's machine protocol.
func askQEMU(ctx context.Context, command string, result any) error {
	connection, err := retry(ctx, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", controlSocket) })
	if err != nil {
		return err
	}
	defer connection.Close()
	if _, err := fmt.Fprintf(connection, `{"execute": "qmp_capabilities"} {"id": 1, "execute": %s}`, command); err != nil {
		return err
	}
	for lines := bufio.NewScanner(connection); lines.Scan(); {
		var answer struct {
			ID     int
			Return json.RawMessage
		}
		if err := json.Unmarshal(lines.Bytes(), &answer); err != nil {
			return err
		}
		if answer.ID == 1 {
			return json.Unmarshal(answer.Return, result)
		}
	}
	return errors.New("QEMU has hung up")
}

// printKVMExits prints the exits of all vCPUs of the running guest.
func printKVMExits(ctx context.Context) error {
	var vcpus []struct{ Stats []struct{ Value int64 } }
	const query = `"query-stats", "arguments": {"target": "vcpu", "providers": [{"provider": "kvm", "names": ["exits"]}]}`
	if err := askQEMU(ctx, query, &vcpus); err != nil {
		return err
	}
	var sum int64
	for _, vcpu := range vcpus {
		sum += vcpu.Stats[0].Value
	}
	_, err := fmt.Println(sum)
	return err
}

// pinAndStart gives each vCPU of the paused guest a CPU of its own.
func pinAndStart(ctx context.Context, firstCPU int) error {
	var vcpus []struct {
		Thread int `json:"thread-id"`
	}
	if err := askQEMU(ctx, `"query-cpus-fast"`, &vcpus); err != nil {
		return err
	}
	for i, vcpu := range vcpus {
		var own unix.CPUSet
		own.Set(firstCPU + i)
		if err := unix.SchedSetaffinity(vcpu.Thread, &own); err != nil {
			return fmt.Errorf("cannot pin a vCPU to CPU %d: %w", firstCPU+i, err)
		}
	}
	return askQEMU(ctx, `"cont"`, new(any))
}

func qemuCommand(taps []network.Tap) *exec.Cmd {
	memory := strconv.Itoa(*blocks*abi.BlockSize>>20) + "M"
	qemu := exec.Command("qemu-system-x86_64", strings.Fields(fmt.Sprintf(`-S -nodefaults -no-user-config -nographic -no-reboot
		-machine microvm,accel=kvm,memory-backend=ram,pit=off,pic=off,rtc=off,isa-serial=off -cpu host -smp %d -m %s
		-object memory-backend-memfd,id=ram,share=on,size=%[2]s -global virtio-mmio.force-legacy=false
		-qmp unix:%s,server=on,wait=off -kernel %s
		-drive id=root,if=none,format=raw,readonly=on,file=%s -device virtio-blk-device,drive=root
		-device vhost-vsock-device,guest-cid=%d
		-chardev socket,id=files,path=%s -device vhost-user-fs-device,chardev=files,tag=%s`,
		*cores, memory, controlSocket, pool.GuestKernelPath, pool.GuestRootPath, guestCID, filesSocket, protocol.ShareTag))...)
	qemu.Args = append(qemu.Args, "-append", kernelArguments)
	for i, tap := range taps {
		qemu.ExtraFiles = append(qemu.ExtraFiles, tap.File)
		qemu.Args = append(qemu.Args, "-netdev", fmt.Sprintf("tap,id=net%d,fd=%d,vhost=on", i, unix.Stderr+1+i),
			"-device", fmt.Sprintf("virtio-net-device,netdev=net%d,mac=%s", i, tap.MAC))
	}
	return qemu
}

// background starts a program, whose end cancels the run. The result kills it.
func background(command *exec.Cmd, cancel context.CancelCauseFunc) (stop func()) {
	command.Stderr = os.Stderr
	if err := command.Start(); err != nil {
		cancel(err)
		return func() {}
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		cancel(errors.Join(fmt.Errorf("%s has ended", command.Path), command.Wait()))
	}()
	return func() {
		_ = command.Process.Kill()
		<-ended
	}
}

// runUnderKVM is the benchmark's peer. It runs in a container that has QEMU, and gives the guest that container's network.
func runUnderKVM(ctx context.Context, firstCPU int, command []string) (int, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	own, err := namespace.Open(namespace.Network, "/proc/self/ns/net")
	if err != nil {
		return 0, err
	}
	joined, err := network.Join(own)
	if err != nil {
		return 0, err
	}
	defer joined.Close()

	if err := errors.Join(os.RemoveAll(filesSocket), os.RemoveAll(controlSocket)); err != nil {
		return 0, err
	}
	defer background(exec.Command("/usr/lib/qemu/virtiofsd", "--socket-path="+filesSocket,
		"-o", "source="+path.Dir(*root)+",cache=auto,xattr,sandbox=chroot,log_level=err"), cancel)()
	if _, err := retry(ctx, func() (os.FileInfo, error) { return os.Stat(filesSocket) }); err != nil {
		return 0, context.Cause(ctx)
	}
	defer background(qemuCommand(joined.Taps), cancel)()
	if err := pinAndStart(ctx, firstCPU); err != nil {
		return 0, errors.Join(err, context.Cause(ctx))
	}

	connection, err := retry(ctx, func() (*vsock.Conn, error) { return vsock.Dial(guestCID, protocol.AgentPort, nil) })
	if err != nil {
		return 0, context.Cause(ctx)
	}
	agent := &vm.Agent{AgentServiceService: protocol.NewAgentServiceClient(ttrpc.NewClient(connection))}
	if err := joined.Guest.Apply(ctx, agent); err != nil {
		return 0, err
	}
	return runContainer(ctx, agent, path.Join(protocol.ShareDir, path.Base(*root)), command)
}
