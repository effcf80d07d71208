package forward

import (
	"encoding/binary"
	"fmt"
	"net"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/vm/namespace"
)

// Offsets in Linux's struct bpf_sk_lookup, and the verdict that lets a lookup go on.
const (
	lookupFamily   = 8
	lookupProtocol = 12
	lookupLocalIP4 = 40
	verdictPass    = 1
)

// steer gives the listener the namespace's TCP connections to every port of localhost. Linux undoes
// it when the link's descriptor closes, so a killed shim leaves nothing behind.
func steer(in *namespace.Namespace, listener *net.TCPListener) (link.Link, error) {
	sockets, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.SockMap, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	if err != nil {
		return nil, err
	}
	defer sockets.Close()
	raw, err := listener.SyscallConn()
	if err != nil {
		return nil, err
	}
	if failure := raw.Control(func(fd uintptr) { err = sockets.Put(uint32(0), uint64(fd)) }); failure != nil {
		return nil, failure
	}
	if err != nil {
		return nil, err
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.SkLookup, AttachType: ebpf.AttachSkLookup, License: "Apache-2.0", Instructions: assignTo(sockets),
	})
	if err != nil {
		return nil, fmt.Errorf("%w: the node's kernel needs BPF's sk_lookup programs", err)
	}
	defer program.Close()
	return link.AttachNetNs(int(in.Fd()), program)
}

// assignTo leaves alone the rest of 127.0.0.0/8, where Docker has its name server.
func assignTo(sockets *ebpf.Map) asm.Instructions {
	const lookup, socket = asm.R6, asm.R7
	return asm.Instructions{
		asm.Mov.Reg(lookup, asm.R1),
		asm.LoadMem(asm.R2, lookup, lookupFamily, asm.Word),
		asm.JNE.Imm(asm.R2, unix.AF_INET, "pass"),
		asm.LoadMem(asm.R2, lookup, lookupProtocol, asm.Word),
		asm.JNE.Imm(asm.R2, unix.IPPROTO_TCP, "pass"),
		asm.LoadMem(asm.R2, lookup, lookupLocalIP4, asm.Word),
		asm.JNE.Imm(asm.R2, int32(binary.NativeEndian.Uint32(localhost.AsSlice())), "pass"),

		asm.StoreImm(asm.RFP, -4, 0, asm.Word),
		asm.LoadMapPtr(asm.R1, sockets.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.Mov.Reg(socket, asm.R0),

		asm.Mov.Reg(asm.R1, lookup),
		asm.Mov.Reg(asm.R2, socket),
		asm.Mov.Imm(asm.R3, 0),
		asm.FnSkAssign.Call(),
		asm.Mov.Reg(asm.R1, socket),
		asm.FnSkRelease.Call(),

		asm.Mov.Imm(asm.R0, verdictPass).WithSymbol("pass"),
		asm.Return(),
	}
}
