/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0 */
// Code generated from kernel/abi by `cargo run -p skerry-abi`. DO NOT EDIT.
#ifndef SKERRY_ABI_H
#define SKERRY_ABI_H

#include <linux/types.h>

// The module, the co-kernel, the proxy and the shim work together only at equal versions.
#define SKERRY_ABI_VERSION 0x1UL
// The pool's unit of memory. Blocks are aligned to their size.
#define SKERRY_BLOCK_SIZE 0x8000000UL
// The lowest address that a program can map.
#define SKERRY_USER_START 0x10000UL
// The end of a program's address space. The proxy keeps its own memory above it.
#define SKERRY_USER_END 0x700000000000UL

#define SKERRY_RING_SLOTS 0x200UL
// In the `flags` of a request: queue the reply without interrupting a core.
#define SKERRY_MESSAGE_QUIET 0x1UL
// In the `flags` of `UP_CALL`: `SIGTTIN`, or `SIGTTOU`, is neither blocked nor ignored, so a terminal may raise it.
#define SKERRY_MESSAGE_STOP_ON_READ 0x2UL
#define SKERRY_MESSAGE_STOP_ON_WRITE 0x4UL
// Core `core` is running, and has left the boot stack.
#define SKERRY_UP_CORE_READY 0x1UL
// Request for a twin: make system call `number` with `args`. The result is `-CALL_NOT_STARTED`
// if an interruption came before the call began.
#define SKERRY_UP_CALL 0x2UL
// Interrupt the twin's `UP_CALL` with this `token`, unless that has been answered.
#define SKERRY_UP_INTERRUPT 0x3UL
// Request for a twin: start another twin, which inherits its credentials. The result is the
// thread id.
#define SKERRY_UP_NEW_TWIN 0x4UL
// For a twin: end.
#define SKERRY_UP_END_TWIN 0x5UL
// For a twin: end the process with exit code `args[0]` or, if `args[1]` is not 0, by that signal.
// If Linux then dumps core, the file consists of the `args[3]` `CorePart`s at `args[2]` in the mirror.
#define SKERRY_UP_EXIT 0x6UL
// The grant has run out and `process` is the victim: count that, and kill its proxy.
#define SKERRY_UP_OUT_OF_MEMORY 0x7UL
// Request for a twin: open the file at the path `args[0]` in the mirror for execution, as
// `execve` would. The reply is that of `UP_OPEN_MAPPED`.
#define SKERRY_UP_OPEN_EXECUTABLE 0x8UL
// Request for a twin: take hold of descriptor `args[0]` for a private mapping, with `mmap`'s
// checks. The result is a file handle, `args[1]` the size and `args[2]` the `FILE_` flags.
// Opens that are sure to see the same contents get the same handle, and each needs a close.
#define SKERRY_UP_OPEN_MAPPED 0x9UL
// Request: read `args[2]` bytes at offset `args[1]` of file `args[0]` to the physical address
// `args[3]`. The result is the bytes read, which are fewer only at the end of the file.
#define SKERRY_UP_READ_FILE 0xaUL
// Drop one open of file `args[0]`.
#define SKERRY_UP_CLOSE_FILE 0xbUL
// Answers the `DOWN_FAULT` with this `token`. If `args[2]` is 0 the access fails. Otherwise that
// many pages from the address `args[0]`, the faulting one among them, are the frames from the
// physical address `args[1]`. They are writable if `args[3]` is 1. Read-only frames may enter
// only a part of the mirror that can never become writable. A later `UP_REVOKE` wins.
#define SKERRY_UP_LEND 0xcUL
// Unmap the addresses from `args[0]` up to `args[1]` in the mirror of `process`. That happens
// before any later request reaches a twin of the process, and soon even if none does.
#define SKERRY_UP_REVOKE 0xdUL
// Make the addresses from `args[0]` up to `args[1]` one mapping of the mirror: writable if
// `args[2]` is 1, else read-only. That happens before any later request reaches a twin of the
// process. A new mirror is one writable mapping.
#define SKERRY_UP_PROTECT 0xeUL
// The `args[1]` frames from the physical address `args[0]` were lent and have been revoked
// everywhere. Each comes back in a `DOWN_RETURN` when Linux has no reference to it left.
#define SKERRY_UP_RECALL 0xfUL
// Request for a twin: let `/proc` show file `args[0]` as the executable, the addresses from
// `args[1]` up to `args[2]` as the command line, and from there to `args[3]` as the environment.
// The process is named after the string at `args[4]`.
#define SKERRY_UP_DESCRIBE 0x10UL
// Request for a twin: fork the proxy, with the `clone` flags `args[1]` and its `parent_tid` in
// `args[2]`. The result is the child's pid. The child's mirror is empty, apart from the shared
// mappings that it inherits. Its `DOWN_LAUNCH`, or else a `DOWN_STILLBORN`, has `args[0]` as its
// token. The module gives the proxy the child's descriptor in `args[5]`.
#define SKERRY_UP_FORK 0x11UL
// Request for a twin: execute the proxy anew, so that Linux does all that `execve` does outside
// memory. That ends the process, and a successor is announced as for `UP_FORK`. The module gives
// the proxy its own executable in `args[4]`, and the successor's descriptor in `args[5]`.
#define SKERRY_UP_EXEC 0x12UL
// Request for a twin: stop the proxy by the signal `args[0]`, unless that is 0. Either way, the
// answer comes when the proxy may run.
#define SKERRY_UP_STOP 0x13UL
// Request for a twin: `signalfd4` with the descriptor `args[0]`, the set `args[1]` and the flags
// `args[2]`. Reading it waits for `UP_PENDING`, and then fails with `CALL_READ_SIGNALS`.
#define SKERRY_UP_SIGNAL_READER 0x14UL
// The signals that are now pending for `thread`, or for the whole `process` if that is 0, are `args[0]`.
#define SKERRY_UP_PENDING 0x15UL
// Request: count those of the `args[1]` frames from the physical address `args[0]` that Linux
// still references. At most 512 frames. If it names a `process`, that one's revocations come first.
#define SKERRY_UP_COUNT_PINNED 0x16UL
// Request: the frame at the address `args[0]` of a shared mapping in the proxy of `process`, for
// writing if `args[1]` is 1. The result is its physical address, and `args[1]` is 1 if it may be
// written. The co-kernel may use it until it answers a later `DOWN_WITHDRAW` for that address.
#define SKERRY_UP_BORROW 0x17UL
// Request for a twin: write the device, the inode and the path of file `args[0]`, as a line of
// `/proc/PID/maps` has them, to the page at `args[1]` in the mirror. The result is the length.
#define SKERRY_UP_NAME_FILE 0x18UL
// Unmap the addresses from `args[0]` up to `args[1]`, which lie outside the mirror, in the proxy
// of `process`. It is ordered as `UP_PROTECT` is.
#define SKERRY_UP_UNMAP 0x19UL
// Request for a twin: give the proxy the handler `args[1]` and the flags `args[2]` for signal `args[0]`.
// The handler is `SIG_DFL`, `SIG_IGN` or `HANDLER_FORWARDS`.
#define SKERRY_UP_SIGNAL_ACTION 0x1aUL
// Request for a twin: fail with `EPERM` unless its credentials let it inspect the process `args[0]`.
// Its real ids count if `args[1]` is 1, and otherwise those for files.
#define SKERRY_UP_MAY_INSPECT 0x1bUL
// The `args[2]` pages from the address `args[0]` of `process` are the frames from the physical address
// `args[1]`, which are writable if `args[3]` is 1. Importers may have them as if they were lent.
// From now on `UP_REVOKE` is ordered only as `UP_PROTECT` is, and also takes pages from importers.
#define SKERRY_UP_PUBLISH 0x1cUL
// Request for a twin: do nothing. By the answer, all earlier changes to the mirror have been made.
#define SKERRY_UP_SETTLE 0x1dUL
// Request: like `UP_BORROW`, for an XEMEM attachment. The result is the number of `Imported` extents
// in the page at the physical address `args[2]`. The first has the address, and the others follow it.
#define SKERRY_UP_IMPORT 0x1eUL
// The guest has ended, or cannot start, for the reason in `Control.reason`.
#define SKERRY_UP_GUEST_ENDED 0x1fUL
// The block at the physical address `args[0]`, of NUMA node `args[1]`, joins the grant.
#define SKERRY_DOWN_ADD_BLOCK 0x40UL
// A proxy has started as `process`, with the twin `thread` whose id is also its process id.
// File `args[0]`, of `args[1]` bytes, holds its `Launch` record. One that a fork or an exec has
// made has a `token` in place of a record.
#define SKERRY_DOWN_LAUNCH 0x41UL
// Answers a request, and interrupts the `core` that the request named. After a long wait, an idle
// core takes that one's place if it is busy.
#define SKERRY_DOWN_REPLY 0x42UL
// Linux touched the address `args[0]` in the mirror of `process`; it writes if `args[1]` is 1.
// If `args[2]` is 1 an importer did, and `UP_PUBLISH` for the page comes before the answer.
#define SKERRY_DOWN_FAULT 0x43UL
// The `args[1]` frames from the physical address `args[0]` are free. No core is interrupted.
#define SKERRY_DOWN_RETURN 0x44UL
// A signal for `thread`, or for the whole `process` if that is 0. `args` is the start of its
// `siginfo_t`. A signal that a call raised comes before the reply to that call.
#define SKERRY_DOWN_SIGNAL 0x45UL
// The proxy of `process` has ended, and its mirror is empty. No process id is used twice.
#define SKERRY_DOWN_PROCESS_GONE 0x46UL
// Linux is stopping or freezing the twin `thread`, or all of `process` if that is 0. Each thread
// concerned sends `UP_STOP` before it computes on.
// See `Control.acknowledged`.
#define SKERRY_DOWN_HOLD 0x47UL
// The process with this `token` will never be launched.
#define SKERRY_DOWN_STILLBORN 0x48UL
// Linux needs the frames back that `process` has borrowed from `args[0]` up to `args[1]`.
// See `Control.acknowledged`.
#define SKERRY_DOWN_WITHDRAW 0x49UL
// Start the guest on `args[2]` cores. `args[0]` and `args[1]` are the fields of `GuestStart`.
#define SKERRY_DOWN_START_GUEST 0x4aUL
// In `args[1]` of a reply of `-ESRCH`: no twin had taken the request.
#define SKERRY_NEVER_BEGUN 0x1UL
// Linux's `ERESTARTNOINTR`.
#define SKERRY_CALL_NOT_STARTED 0x201UL
// The call reads a signal descriptor, which the co-kernel must do. `args[1]` of the reply is its set.
#define SKERRY_CALL_READ_SIGNALS 0x258UL
// The signal interrupts the twin's call, and is passed in.
#define SKERRY_HANDLER_FORWARDS 0x2UL
// The file lies on a `noexec` mount.
#define SKERRY_FILE_NO_EXEC 0x1UL
// The file is `/dev/zero`. No handle was opened.
#define SKERRY_FILE_ZERO 0x2UL
// The file is part of the image, so holding it open after its last use hinders nobody.
#define SKERRY_FILE_OF_IMAGE 0x4UL

struct skerry_message {
	__u16 kind;
	__u16 flags;
	// The index of the core that sent the message.
	__u32 core;
	__u32 process;
	__u32 thread;
	__u64 token;
	__u64 number;
	__u64 args[6];
};
_Static_assert(sizeof(struct skerry_message) == 80, "layout");

// Bytes of the mirror that go into a core file. Parts come in the order of their offsets, and the file
// has zeros between them.
struct skerry_core_part {
	__u64 offset;
	__u64 address;
	__u64 size;
};
_Static_assert(sizeof(struct skerry_core_part) == 24, "layout");

// Adjacent frames of an attachment.
struct skerry_imported {
	__u64 address;
	__u64 frames;
	__u64 size;
	__u64 writable;
};
_Static_assert(sizeof(struct skerry_imported) == 32, "layout");

// A `Message` in shared memory. Its reader copies it out before looking at it.
struct skerry_slot {
	__u64 words[10];
};
_Static_assert(sizeof(struct skerry_slot) == 80, "layout");

// A queue with one writer and one reader. Message `n` is in `slots[n % RING_SLOTS]`.
//
// Each side publishes its count with release order and reads the other's with acquire order.
// A writer that finds the ring full rings the reader's doorbell and waits.
struct skerry_ring {
	__u64 written;
	__u64 writer_padding[15];
	__u64 read;
	__u64 reader_padding[15];
	struct skerry_slot slots[512];
};
_Static_assert(sizeof(struct skerry_ring) == 41216, "layout");

// An I/O APIC names its destination in eight bits, and 255 means all.
#define SKERRY_MAX_GUEST_CORES 0xffUL
#define SKERRY_MAX_GUEST_DEVICES 0x10UL
#define SKERRY_GUEST_LOW_MEMORY 0xc0000000UL
#define SKERRY_GUEST_HIGH_MEMORY 0x100000000UL
// The registers of slot `n` are at `GUEST_DEVICES + n * GUEST_DEVICE_SIZE`.
#define SKERRY_GUEST_DEVICES 0xd0000000UL
#define SKERRY_GUEST_DEVICE_SIZE 0x1000UL
// Slot `n` raises the I/O APIC's pin, or the SPI, `GUEST_FIRST_INTERRUPT + n`, on an edge.
#define SKERRY_GUEST_FIRST_INTERRUPT 0x8UL
// Where a secure guest shares memory with its devices.
#define SKERRY_GUEST_WINDOW 0xe0000000UL
#define SKERRY_GUEST_WINDOW_SIZE 0x1000000UL
// The local APICs are always in x2APIC mode. There is no PIC, PIT, RTC or PCI.
#define SKERRY_GUEST_X86_IO_APIC 0xfec00000UL
// As much of an 8250 as `earlycon` needs. Its lines go to the enclave's log.
#define SKERRY_GUEST_X86_CONSOLE_PORT 0x3f8UL
// ACPI's sleep control and status register. Any sleep state turns the guest off.
#define SKERRY_GUEST_X86_SLEEP_PORT 0x600UL
// ACPI's reset register.
#define SKERRY_GUEST_X86_RESET_PORT 0x601UL
// A GICv3 without an ITS. Each vCPU has 128 KiB of redistributor. PSCI is called with `hvc`.
#define SKERRY_GUEST_ARM64_DISTRIBUTOR 0xc0000000UL
#define SKERRY_GUEST_ARM64_REDISTRIBUTORS 0xc0100000UL
// As much of a PL011 as `earlycon` needs.
#define SKERRY_GUEST_ARM64_CONSOLE 0xc0010000UL
// Where the device tree and the kernel's Image are loaded. Linux takes 0 for no device tree.
#define SKERRY_GUEST_ARM64_TREE 0x200000UL
#define SKERRY_GUEST_ARM64_KERNEL 0x400000UL
// On an enclave that hosts a guest: return its one guest descriptor. The argument is unused.
#define SKERRY_IOCTL_OPEN_GUEST 0xc008b930UL
// On a guest: describe it.
#define SKERRY_IOCTL_GUEST_INFO 0xc018b931UL
// On a guest that has not started: return the descriptor of the slot that the argument points at, which is
// not the bridge's.
#define SKERRY_IOCTL_OPEN_DEVICE 0xc008b932UL
// On a guest: start its first vCPU, once.
#define SKERRY_IOCTL_START_GUEST 0xc010b933UL
// On a device: take what has happened since the last call, which may be nothing. It never waits.
#define SKERRY_IOCTL_DEVICE_EVENT 0xc020b934UL
// On a device: finish the access of the last event. The argument points at the value that was read.
#define SKERRY_IOCTL_DEVICE_ANSWER 0xc008b935UL
// On a device: set the bits that the argument points at in `InterruptStatus`, and interrupt the guest.
#define SKERRY_IOCTL_DEVICE_INTERRUPT 0xc008b936UL
#define SKERRY_ACCESS_NONE 0x0UL
#define SKERRY_ACCESS_READ 0x1UL
#define SKERRY_ACCESS_WRITE 0x2UL
// The guest's timer is due.
#define SKERRY_EXIT_TIMER 0x0UL
// Another vCPU has sent it an interrupt.
#define SKERRY_EXIT_PEER_INTERRUPT 0x1UL
// The node has interrupted it, for a device.
#define SKERRY_EXIT_NODE_INTERRUPT 0x2UL
// It has become able to take an interrupt that was waiting.
#define SKERRY_EXIT_INTERRUPT_WINDOW 0x3UL
// It has used its interrupt controller or its timer.
#define SKERRY_EXIT_INTERRUPT_CONTROLLER 0x4UL
// It has used another model-specific or system register, or asked what the CPU is.
#define SKERRY_EXIT_REGISTER 0x5UL
#define SKERRY_EXIT_PORT 0x6UL
// It has used the registers of a device that lie in its address space.
#define SKERRY_EXIT_DEVICE 0x7UL
// It has touched any other address that is not mapped.
#define SKERRY_EXIT_NESTED_PAGE_FAULT 0x8UL
#define SKERRY_EXIT_HYPERCALL 0x9UL
#define SKERRY_EXIT_OTHER 0xaUL
// Room for the reasons, so that a `VcpuLine` is whole cache lines.
#define SKERRY_EXIT_REASONS 0xfUL
// In `VcpuLine.translations`: the core is in the guest.
#define SKERRY_TRANSLATIONS_IN_USE 0x1UL
// In `VcpuLine.translations`: the module has removed some, which the core must forget before it enters again.
#define SKERRY_TRANSLATIONS_STALE 0x2UL

struct skerry_guest_info {
	// A multiple of 2 MiB.
	__u64 memory_size;
	__u64 core_count;
	// 1 for a secure guest.
	__u64 secure;
};
_Static_assert(sizeof(struct skerry_guest_info) == 24, "layout");

// On x86-64 the vCPU starts by Linux's 32-bit boot protocol: in flat protected mode, with `argument` in
// `esi`. On arm64 it starts at EL1 with its MMU off, and `argument` in `x0`.
struct skerry_guest_start {
	__u64 entry;
	__u64 argument;
};
_Static_assert(sizeof(struct skerry_guest_start) == 16, "layout");

// The guest chooses every field.
struct skerry_device_event {
	// One bit for each queue that has been notified. Queues from 63 on share the last bit.
	__u64 queues;
	// Unless this is `ACCESS_NONE`, a vCPU waits for `IOCTL_DEVICE_ANSWER`, after a write too.
	__u32 access;
	// 1, 2, 4 or 8 bytes.
	__u32 size;
	// From the start of the slot.
	__u64 offset;
	__u64 value;
};
_Static_assert(sizeof(struct skerry_device_event) == 32, "layout");

// What the module and the VMM share about one slot.
struct skerry_device_line {
	// The VMM rings Linux only for a bit that was clear, and the module clears them only for a back end.
	// So a guest cannot interrupt the node faster than its back ends work.
	__u64 queues;
	// `InterruptStatus`.
	__u32 causes;
	// The core that the guest has routed the slot's interrupt to.
	__u32 target;
	// Set by the VMM after the four fields below, and cleared by the module after `value`.
	__u32 access;
	// The core that waits for the answer.
	__u32 asker;
	__u32 size;
	__u32 offset;
	__u64 value;
	__u64 padding[11];
};
_Static_assert(sizeof(struct skerry_device_line) == 128, "layout");

// What the module and the VMM share about one vCPU.
struct skerry_vcpu_line {
	// By reason.
	__u64 exits[15];
	// For x86-64, where no core can empty the TLB of another.
	__u64 translations;
};
_Static_assert(sizeof(struct skerry_vcpu_line) == 128, "layout");

// The part of `Control` that concerns a guest.
struct skerry_guest_control {
	struct skerry_device_line devices[16];
	struct skerry_vcpu_line vcpus[255];
	// The bytes of the first block that the co-kernel keeps, or 0 if the enclave hosts no guest.
	__u64 kept;
	// One bit for each slot that has a back end. Only the bridge can come once the guest has started.
	__u32 present;
	// One bit for each slot whose interrupt the VMM has yet to pass on.
	__u32 raised;
	// The guest's address of the aperture, which `bridge.rs` describes.
	__u64 aperture;
	// On x86-64, the module's nested table for it.
	__u64 aperture_table;
	// 1 for a secure guest.
	__u64 secure;
	__u64 padding[11];
	// Set while a core is in VMX operation, where it ignores INIT. After `Control.stopping`, an NMI ends that.
	__u8 in_vmx[256];
};
_Static_assert(sizeof(struct skerry_guest_control) == 35072, "layout");

// "SKERRYCK" in little-endian order.
#define SKERRY_IMAGE_MAGIC 0x4b43595252454b53UL
// Where the control area lies in the first block.
#define SKERRY_CONTROL_OFFSET 0x40000UL
// Where the image lies in the first block.
#define SKERRY_IMAGE_OFFSET 0x80000UL
// The most cores that one enclave can hold.
#define SKERRY_MAX_ENCLAVE_CORES 0x400UL
// The longest seccomp filter, in instructions. Linux has the same limit.
#define SKERRY_MAX_FILTER_LENGTH 0x1000UL
#define SKERRY_LOG_SIZE 0x8000UL
#define SKERRY_REASON_SIZE 0x100UL
// The x86-64 vector that the module sends to a core after it has queued a message.
#define SKERRY_X86_DOORBELL_VECTOR 0xf0UL
// In `Control.platform_flags`: Linux runs the local APICs in x2APIC mode.
#define SKERRY_PLATFORM_X2APIC 0x1UL
// In `Control.platform_flags`: the CPU can fault on a lock that spans two cache lines.
#define SKERRY_PLATFORM_SPLIT_LOCK 0x8UL
// The arm64 SGI that the module sends to a core after it has queued a message.
#define SKERRY_ARM64_DOORBELL_SGI 0x0UL
// The SGI with which an enclave's cores interrupt each other.
#define SKERRY_ARM64_PEER_SGI 0x1UL
// The numbers that the Base System Architecture gives the virtual timer and the GIC's maintenance.
#define SKERRY_ARM64_TIMER_PPI 0x1bUL
#define SKERRY_ARM64_MAINTENANCE_PPI 0x19UL
// In `Control.platform_flags`: the enclave runs under the monitor, and rings Linux through it.
#define SKERRY_PLATFORM_MONITOR 0x2UL
// In `Control.platform_flags`: PSCI is called with `hvc`, not `smc`.
#define SKERRY_PLATFORM_PSCI_HVC 0x4UL

// The start of a co-kernel image.
struct skerry_image_header {
	// A jump over this header.
	__u64 jump;
	__u64 magic;
	__u32 abi_version;
	// The ELF machine number of the architecture.
	__u32 machine;
	// The length of the image file.
	__u64 file_size;
	// The bytes that the image occupies when it runs.
	__u64 memory_size;
};
_Static_assert(sizeof(struct skerry_image_header) == 40, "layout");

// A line that converts the cycle counter to time:
// `monotonic + ((now - counter) * scale >> 32)` nanoseconds, in 128-bit arithmetic.
struct skerry_clock_line {
	__u64 counter;
	__u64 monotonic;
	__u64 scale;
	// What to add to the monotonic clock for `CLOCK_REALTIME`, `CLOCK_BOOTTIME` and `CLOCK_TAI`.
	__u64 realtime_offset;
	__u64 boottime_offset;
	__u64 tai_offset;
};
_Static_assert(sizeof(struct skerry_clock_line) == 48, "layout");

// Linux's clocks. Programs map this page, so it holds nothing else.
//
// The module fills the line that is not current, and then increments `generation`. A reader takes
// `lines[generation % 2]` and retries if `generation` has moved, so it never waits for the writer.
// Successive lines never make the monotonic clock step back.
struct skerry_clock_page {
	__u64 generation;
	struct skerry_clock_line lines[2];
	__u64 padding[499];
};
_Static_assert(sizeof(struct skerry_clock_page) == 4096, "layout");

// One instruction of classic BPF, laid out as Linux's `struct sock_filter`.
struct skerry_filter_instruction {
	__u16 code;
	__u8 if_true;
	__u8 if_false;
	__u32 operand;
};
_Static_assert(sizeof(struct skerry_filter_instruction) == 8, "layout");

// What the module and a co-kernel share. Plain fields do not change after the first core starts.
struct skerry_control {
	struct skerry_clock_page clock;
	// Messages to Linux. The co-kernel rings the doorbell after it has queued one.
	struct skerry_ring up;
	// Messages to the co-kernel.
	struct skerry_ring down;
	struct skerry_guest_control guest;
	// The frequency of the cycle counter.
	__u64 counter_hz;
	// The frequency of the local timer before any divider, or 0 if the co-kernel must measure it.
	__u64 timer_hz;
	__u64 platform_flags;
	// The physical address of the local APIC, or of the GIC's distributor.
	__u64 interrupt_controller;
	// On arm64, `AT_HWCAP` and `AT_HWCAP2` as Linux gives them.
	__u64 capabilities[2];
	// The doorbell into Linux. On x86-64: the vector, with the APIC id in the upper half.
	// On arm64: the interrupt id of an SPI.
	// Linux may move the interrupt, so the co-kernel reads this for every ring.
	__u64 doorbell;
	// Entropy from Linux, for this enclave alone.
	__u8 seed[32];
	// The container's seccomp filter. A length of 0 means that it has none.
	__u64 filter_length;
	struct skerry_filter_instruction filter[4096];
	// Set, and followed by the doorbell, when the co-kernel has panicked and `reason` is written.
	__u32 panicked;
	// Set, and followed by a doorbell for each core, to make arm64 cores turn themselves off.
	__u32 stopping;
	__u8 reason[256];
	// The token of the last `DOWN_WITHDRAW` or `DOWN_HOLD` that has been carried out. Tokens count up.
	// They are not answered in the other ring, whose reader may be the one who waits.
	__u64 acknowledged;
	// Bytes of the grant that the co-kernel uses for itself: image, tables and heap.
	__u64 kernel_bytes;
	// Bytes of the grant that are free.
	__u64 free_bytes;
	// For each core, the nanoseconds that it has spent on threads, in the upper 63 bits. While the
	// lowest bit is set the core is busy, and those bits hold the monotonic clock less that time.
	__u64 busy[1024];
	// The bytes logged so far. Byte `n` is at `log[n % LOG_SIZE]`.
	__u64 log_length;
	__u8 log[32768];
};
_Static_assert(sizeof(struct skerry_control) == 195720, "layout");

#define SKERRY_IOCTL_TYPE 0xb9UL
#define SKERRY_NAME_SIZE 0x80UL
// System calls below this number are counted one by one.
#define SKERRY_COUNTED_CALLS 0x200UL
// On any descriptor: the module's `ABI_VERSION`. This call never changes.
#define SKERRY_IOCTL_VERSION 0xc008b900UL
// Take the pool from Linux: all that is asked, or nothing.
#define SKERRY_IOCTL_RESERVE 0xc110b901UL
// List a `CoreInfo` for each core of the pool.
#define SKERRY_IOCTL_LIST_CORES 0xc018b902UL
// List a `BlockInfo` for each block of the pool.
#define SKERRY_IOCTL_LIST_BLOCKS 0xc018b903UL
// List an `EnclaveInfo` for each enclave, and for those that ended most recently.
#define SKERRY_IOCTL_LIST_ENCLAVES 0xc018b904UL
// List the bytes of the log of the enclave with this `id`.
#define SKERRY_IOCTL_LIST_LOG 0xc018b905UL
// List, as a `u64` for each system call number, the delegated calls of the enclave with this `id`.
#define SKERRY_IOCTL_LIST_CALLS 0xc018b906UL
// Boot an enclave and return its descriptor. Fails with `EBUSY` if the pool could meet the
// request once other enclaves have ended.
#define SKERRY_IOCTL_CREATE 0xc1b8b907UL
// On an enclave: describe it.
#define SKERRY_IOCTL_ENCLAVE_INFO 0xc250b908UL
// On an enclave: return the descriptor for the proxy of one new process. The argument is unused.
// The enclave ends when its own descriptor is closed, whatever proxies remain: they are killed.
#define SKERRY_IOCTL_NEW_PROCESS 0xc008b909UL
#define SKERRY_RESOURCE_FREE 0x0UL
// Held by an enclave.
#define SKERRY_RESOURCE_USED 0x1UL
// On its way back: being wiped, or still referenced by Linux.
#define SKERRY_RESOURCE_RETURNING 0x2UL
// A core that could not be stopped or started.
#define SKERRY_RESOURCE_LOST 0x3UL
#define SKERRY_ENCLAVE_RUNNING 0x0UL
// The co-kernel failed. Its cores are stopped and its proxies killed.
#define SKERRY_ENCLAVE_CRASHED 0x1UL
// Only the record and the log remain. `reason` is not empty if the enclave had crashed.
#define SKERRY_ENCLAVE_ENDED 0x2UL
// In `flags`: the kubelet granted the resources, and so accounts for them itself.
#define SKERRY_ENCLAVE_FROM_KUBELET 0x1UL
// In `flags`: the co-kernel hosts a guest, and runs no process. However the guest ends, that is a crash.
#define SKERRY_ENCLAVE_HOSTS_GUEST 0x2UL
// In `flags`, with `ENCLAVE_HOSTS_GUEST`: the monitor protects the guest from the node.
#define SKERRY_ENCLAVE_SECURE 0x4UL
// In `Create.cpus` and `Create.nodes`: let the module choose.
#define SKERRY_ANY 0xffffffffUL

struct skerry_reserve {
	// `core_count` Linux CPU numbers as `u32`, or 0 to let the module choose.
	__u64 cpus;
	__u32 core_count;
	__u32 block_count;
	__u8 error[256];
};
_Static_assert(sizeof(struct skerry_reserve) == 272, "layout");

struct skerry_list {
	__u64 id;
	__u64 entries;
	__u32 capacity;
	__u32 count;
};
_Static_assert(sizeof(struct skerry_list) == 24, "layout");

// A physical core. An enclave runs on its first hardware thread, and the others stay parked.
struct skerry_core_info {
	// The Linux number of its first hardware thread.
	__u32 cpu;
	__u32 node;
	__u32 threads;
	__u32 state;
	// The enclave that holds it, or held it if it is returning.
	__u64 enclave;
	// Why it is lost.
	__u8 reason[256];
};
_Static_assert(sizeof(struct skerry_core_info) == 280, "layout");

struct skerry_block_info {
	__u64 address;
	__u32 node;
	__u32 state;
	// The enclave that holds it, or held it if it is returning.
	__u64 enclave;
};
_Static_assert(sizeof(struct skerry_block_info) == 24, "layout");

struct skerry_enclave_info {
	// Never 0, and never used twice while the module is loaded.
	__u64 id;
	__u8 name[128];
	__u32 state;
	__u32 flags;
	__u32 core_count;
	__u32 block_count;
	// `CLOCK_REALTIME` nanoseconds.
	__u64 started;
	__u64 kernel_bytes;
	__u64 free_bytes;
	__u64 busy_nanoseconds;
	__u64 delegated_calls;
	__u64 mirror_faults;
	// Frames that the co-kernel has freed and Linux still references.
	__u64 quarantined_frames;
	__u64 oom_kills;
	// A guest's exits, by the `EXIT_` constants.
	__u64 exits[15];
	__u8 reason[256];
};
_Static_assert(sizeof(struct skerry_enclave_info) == 592, "layout");

struct skerry_create {
	__u8 name[128];
	__u32 flags;
	__u32 core_count;
	__u32 block_count;
	__u32 filter_length;
	// For each core, its Linux CPU number or `ANY`, as `u32`.
	__u64 cpus;
	// For each block, its NUMA node or `ANY`, as `u32`.
	__u64 nodes;
	// The container's seccomp filter, as `filter_length` times `FilterInstruction`.
	__u64 filter;
	__u64 image;
	__u64 image_size;
	__u8 error[256];
};
_Static_assert(sizeof(struct skerry_create) == 440, "layout");

// List the container's seccomp filter, as `FilterInstruction`.
#define SKERRY_IOCTL_LIST_FILTER 0xc018b920UL
// Start the process, once. The argument, by value, is a descriptor of its `Launch` record.
// A process that a fork or an exec has made needs none.
#define SKERRY_IOCTL_LAUNCH 0xc008b921UL
// Answer the calling twin's last request, and wait for its next one.
#define SKERRY_IOCTL_SERVE 0xc058b922UL
// Pass a signal in. The argument is a `Message` with the `thread` and `args` of `DOWN_SIGNAL`.
#define SKERRY_IOCTL_SIGNAL 0xc050b923UL
// Pass in every signal that is sent to the process from now on. The argument is unused.
#define SKERRY_IOCTL_PASS_SIGNALS 0xc008b924UL
// In `Launch.flags`: the container runs with `no_new_privs`.
#define SKERRY_LAUNCH_NO_NEW_PRIVILEGES 0x1UL
#define SKERRY_RESOURCE_LIMITS 0x10UL
// `SIGSTKFLT`, which Linux never raises. With `SI_KERNEL` it interrupts a twin's call.
#define SKERRY_KICK_SIGNAL 0x10UL

struct skerry_exchange {
	// The result of the last request, if the twin has had one.
	__u64 result;
	// Its `flags` arrive as 0, and are the proxy's to use.
	struct skerry_message request;
};
_Static_assert(sizeof(struct skerry_exchange) == 88, "layout");

// The start of a launch record. Strings follow, each ended by a zero byte: the path of the
// executable, then the arguments, then the environment.
struct skerry_launch {
	__u32 flags;
	__u32 reserved;
	__u32 argument_count;
	__u32 environment_count;
	// The real and effective user id, then the real and effective group id.
	__u32 ids[4];
	// The signals that the process inherits as ignored, and as blocked.
	__u64 ignored_signals;
	__u64 blocked_signals;
	// The soft and the hard value of each resource limit, in Linux's order.
	__u64 limits[32];
};
_Static_assert(sizeof(struct skerry_launch) == 304, "layout");

// Returns `MONITOR_MAGIC`, and `ABI_VERSION` in x1. x2 is 1 if guests can be secure. x3 counts Linux's
// stores to donated memory, and its first load from each large page of that.
#define SKERRY_MONITOR_PROBE 0xc6005c00UL
// Makes an enclave with an empty stage 2, whose doorbell is SPI x1 of the distributor at x2.
// Returns its VMID.
#define SKERRY_MONITOR_CREATE 0xc6005c01UL
// Grants enclave x1 the block at x2, which no enclave holds.
#define SKERRY_MONITOR_GRANT 0xc6005c02UL
// Starts the core with the affinity x2, which is off, in enclave x1. It enters at x3, in one of
// the enclave's blocks, as PSCI's `CPU_ON` would start it at EL1 with the context x4.
#define SKERRY_MONITOR_START 0xc6005c03UL
// Empties the stage 2 of enclave x1, so that each of its cores faults and is turned off. The
// caller wakes the cores that sleep, with an interrupt.
#define SKERRY_MONITOR_RECALL 0xc6005c04UL
// Returns 1 if the monitor has stopped enclave x1 for what it did, and otherwise 0. Then x1 is
// the syndrome, x2 the physical address that it touched, and x3 its program counter. The
// monitor rings the doorbell when it stops an enclave.
#define SKERRY_MONITOR_VIOLATION 0xc6005c05UL
// Forgets enclave x1, whose cores have all left it, and whose donations have all been reclaimed.
#define SKERRY_MONITOR_DESTROY 0xc6005c06UL
// From an enclave: raises its doorbell in Linux.
#define SKERRY_MONITOR_RING 0xc6005c07UL
// Lets enclave x1 use the page at x2 too, or the large page if x3 is 1. It has no part of that yet.
#define SKERRY_MONITOR_SHARE 0xc6005c08UL
// Takes that back, given the same arguments.
#define SKERRY_MONITOR_UNSHARE 0xc6005c09UL
// From an enclave: shows its guest the large page at x2, of its own blocks, at the address x1.
// A secure guest takes such pages only in its window.
#define SKERRY_MONITOR_MAP_GUEST 0xc6005c0aUL
// From an enclave: resets this core's vCPU, to start at x1 with the context x2 and the affinity x3.
// A secure guest's vCPU must be waiting to start, and starts where the guest has said.
#define SKERRY_MONITOR_RESET_VCPU 0xc6005c0bUL
// From an enclave: runs this core's vCPU until it exits. x1 is a `RESUME_` constant, and x2 its value.
// If x3 is 1, the maintenance interrupt comes when the list registers run low. x5 to x8 are those
// registers, in and out.
//
// Returns the syndrome, or 0 for an interrupt. After a call, x1 to x4 are the guest's x0 to x3.
// After an abort, x1 is the guest's address. After a write to that or to a system register, x2 is the value.
#define SKERRY_MONITOR_RUN_VCPU 0xc6005c0cUL
// Shows the guest of enclave x1 the page at x3, at the address x2, which is above all its memory. x4 has
// the `SHOW_` flags.
#define SKERRY_MONITOR_SHOW_GUEST 0xc6005c0dUL
// Takes away the page that the guest of enclave x1 is shown at x2, or the large page if x3 is 1.
#define SKERRY_MONITOR_HIDE_GUEST 0xc6005c0eUL
// From an enclave: gives its guest, at the address x1, the x3 bytes at x2. Those are large pages of one
// of its blocks, which nobody else has been shown. The guest has no memory yet, or only donations.
#define SKERRY_MONITOR_DONATE 0xc6005c0fUL
// From an enclave: measures its secure guest's kernel and device tree, and lets the first vCPU start.
// The guest's memory is fixed from here on.
#define SKERRY_MONITOR_LAUNCH 0xc6005c10UL
// Ends enclave x1, whose cores have all left it. Wipes one large page that it has donated, and gives that
// back to Linux. Returns 1, or 0 if there was none.
#define SKERRY_MONITOR_RECLAIM 0xc6005c11UL
// Replaces the guest's register, which starts as zeros, by the SHA-256 of it and the digest in x1 to x4.
#define SKERRY_SECURE_EXTEND 0xc6005d00UL
// Returns the digests of the kernel and the device tree and the platform's public key, in x1 to x12,
// and the `REPORT_` flags in x13.
#define SKERRY_SECURE_DESCRIBE 0xc6005d01UL
// Returns the register in x1 to x4, and in x5 to x12 the platform's Ed25519 signature of: `REPORT_MAGIC`,
// the flags, the digests of the kernel and the device tree, the register, and the digest given in x1 to x4.
#define SKERRY_SECURE_SIGN 0xc6005d02UL
// "SKERRYR1" in little-endian order.
#define SKERRY_REPORT_MAGIC 0x3152595252454b53UL
// The key is an emulator's.
#define SKERRY_REPORT_DEVELOPMENT_KEY 0x1UL
// On a secure guest's `/dev/skerry-attest`: make one of the `SECURE_` calls.
#define SKERRY_IOCTL_SECURE_CALL 0xc070b938UL
#define SKERRY_SHOW_LARGE 0x1UL
#define SKERRY_SHOW_WRITABLE 0x2UL
// The vCPU goes on where it was.
#define SKERRY_RESUME_AS_IT_WAS 0x0UL
// The instruction of the last exit is done. If it reads or calls, its result is the value.
#define SKERRY_RESUME_DONE 0x1UL
// The instruction of the last exit is undefined.
#define SKERRY_RESUME_UNDEFINED 0x2UL
#define SKERRY_LIST_REGISTERS 0x4UL
// "SKERRYM" in little-endian order.
#define SKERRY_MONITOR_MAGIC 0x4d595252454b53UL
#define SKERRY_MONITOR_NOT_SUPPORTED 0x1UL
#define SKERRY_MONITOR_INVALID 0x2UL
// The caller may not do that, or may not have that memory.
#define SKERRY_MONITOR_DENIED 0x3UL
// The core is on, or the enclave still has cores.
#define SKERRY_MONITOR_BUSY 0x4UL
#define SKERRY_MONITOR_NO_ROOM 0x6UL

// The registers from x0 on, in and out.
struct skerry_secure_call {
	__u64 x[14];
};
_Static_assert(sizeof(struct skerry_secure_call) == 112, "layout");

// Returns `XPMEM_STOCK_VERSION`.
#define SKERRY_XPMEM_IOCTL_VERSION 0x7800UL
#define SKERRY_XPMEM_IOCTL_MAKE 0x7801UL
// The argument points at the segment's id.
#define SKERRY_XPMEM_IOCTL_REMOVE 0x7802UL
#define SKERRY_XPMEM_IOCTL_GET 0x7803UL
// The argument points at the access id. Its attachments are unmapped.
#define SKERRY_XPMEM_IOCTL_RELEASE 0x7804UL
#define SKERRY_XPMEM_IOCTL_ATTACH 0x7805UL
// The argument points at an address in the attachment. An address that is not mapped is no error.
#define SKERRY_XPMEM_IOCTL_DETACH 0x7806UL
// The stock library's hooks around `fork`, which have nothing to do here.
#define SKERRY_XPMEM_IOCTL_FORK_BEGIN 0x7807UL
#define SKERRY_XPMEM_IOCTL_FORK_END 0x7808UL
#define SKERRY_XPMEM_STOCK_VERSION 0x27004UL
// The error number that tells a forked child to open the device again.
#define SKERRY_XPMEM_REOPEN 0x7d4UL
#define SKERRY_XPMEM_READ_ONLY 0x1UL
#define SKERRY_XPMEM_READ_WRITE 0x2UL
#define SKERRY_XPMEM_PERMIT_MODE 0x1UL
// Fails with `EEXIST` if the group has a segment with that name or requested id.
#define SKERRY_XEMEM_IOCTL_MAKE 0xc070b940UL
// Fails with `ENOENT` if there is no such segment after `milliseconds`, and with `EINTR` for a signal.
#define SKERRY_XEMEM_IOCTL_LOOKUP 0xc058b941UL
// Adds 1 to the segment's event descriptor. The argument points at an access id. Fails with `EINVAL`
// if the segment takes no signals.
#define SKERRY_XEMEM_IOCTL_SIGNAL 0xc008b942UL
// List a `XememSegment` for each segment of the caller's group.
#define SKERRY_XEMEM_IOCTL_LIST 0xc018b943UL
// For co-kernels: attach within addresses that are set aside. They start at `address`, and are
// `XEMEM_SLACK` longer than `size` if `flags` is 1. With an `address` of 0 the arguments are only checked.
// The result is the kind of access.
#define SKERRY_XEMEM_IOCTL_ATTACH_WITHIN 0xc028b944UL
// With `CAP_SYS_ADMIN`: put a container in a group. That lasts as long as its cgroup. A process in
// no such cgroup shares with those of its own cgroup alone. Fails with `ESRCH` for an unknown
// process, and with `EOPNOTSUPP` if it is in the root of the cgroup v2 hierarchy.
#define SKERRY_XEMEM_IOCTL_ADMIT 0xc148b948UL
// With `CAP_SYS_ADMIN`: list a `XememSegment` for each segment on the node.
#define SKERRY_XEMEM_IOCTL_LIST_SEGMENTS 0xc018b949UL
// With `CAP_SYS_ADMIN`: list a `XememAttachment` for each attachment whose segment still exists.
#define SKERRY_XEMEM_IOCTL_LIST_ATTACHMENTS 0xc018b94aUL
// With `CAP_SYS_ADMIN`: list a `XememPins` for each container that has pages pinned.
#define SKERRY_XEMEM_IOCTL_LIST_PINS 0xc018b94bUL
// With `CAP_SYS_ADMIN`: give a guest its bridge, unless it has it. Fails with `ESRCH` if the process or
// the guest is unknown, and with `ERANGE` if the CPU's addresses do not reach the aperture.
#define SKERRY_XEMEM_IOCTL_JOIN 0xc010b94cUL
// The device's minor number in a guest. On the node it varies.
#define SKERRY_XEMEM_GUEST_MINOR 0xf0UL
// In `XememMake.flags`: the segment has memory. Without it the address and the size are ignored.
#define SKERRY_XEMEM_MEMORY 0x1UL
// In `XememMake.flags`: the segment takes signals.
#define SKERRY_XEMEM_SIGNAL 0x2UL
// In `XememMake.flags`: the segment gets the id that is asked for.
#define SKERRY_XEMEM_REQUEST 0x4UL
// Ids from 1 to this can be asked for, and each group has its own.
#define SKERRY_XEMEM_LAST_WELL_KNOWN 0x1fUL
#define SKERRY_XEMEM_NAME_SIZE 0x40UL
#define SKERRY_XEMEM_GROUP_SIZE 0xc0UL
// Room to give an attachment the same offset in a large page as its segment has.
#define SKERRY_XEMEM_SLACK 0x200000UL
// In `XememLookup.milliseconds`.
#define SKERRY_XEMEM_FOR_EVER 0xffffffffffffffffUL

struct skerry_xpmem_make {
	__u64 address;
	// All ones mean the rest of the address space.
	__u64 size;
	__u32 permit_type;
	__u32 padding;
	__u64 mode;
	// Out.
	__u64 segment;
};
_Static_assert(sizeof(struct skerry_xpmem_make) == 40, "layout");

struct skerry_xpmem_get {
	__u64 segment;
	__u32 flags;
	__u32 permit_type;
	__u64 permit_value;
	// Out.
	__u64 access;
};
_Static_assert(sizeof(struct skerry_xpmem_get) == 32, "layout");

struct skerry_xpmem_attach {
	__u64 access;
	__u64 offset;
	__u64 size;
	// Where to attach, in place of what is there, or 0. Out: where it is.
	__u64 address;
	// The stock library passes its descriptor and no flags. Both are ignored.
	__u32 descriptor;
	__u32 flags;
};
_Static_assert(sizeof(struct skerry_xpmem_attach) == 40, "layout");

struct skerry_xemem_make {
	// With `XEMEM_REQUEST`, its `segment` is the id that is asked for.
	struct skerry_xpmem_make stock;
	__u32 flags;
	// With `XEMEM_SIGNAL`, an eventfd.
	__u32 events;
	// Empty for none.
	__u8 name[64];
};
_Static_assert(sizeof(struct skerry_xemem_make) == 112, "layout");

struct skerry_xemem_lookup {
	__u8 name[64];
	__u64 milliseconds;
	// Out.
	__u64 segment;
	// Out.
	__u64 size;
};
_Static_assert(sizeof(struct skerry_xemem_lookup) == 88, "layout");

struct skerry_xemem_admit {
	// A process of the container, in the caller's pid namespace.
	__u64 pid;
	// What listings call the container.
	__u8 container[128];
	// Containers share if this is the same. It is not empty.
	__u8 group[192];
};
_Static_assert(sizeof(struct skerry_xemem_admit) == 328, "layout");

struct skerry_xemem_join {
	// A process in the caller's pid namespace. It stands for all of the guest's, which get its group and
	// charge its cgroup.
	__u64 pid;
	__u64 enclave;
};
_Static_assert(sizeof(struct skerry_xemem_join) == 16, "layout");

// A process, and its place in the tree of enclaves. Only an operator's listing fills it in.
struct skerry_xemem_holder {
	// Its id on the node. In an enclave, that of its proxy, and in a guest that of the `XememJoin`.
	__u64 pid;
	// The enclave that runs it, or 0 for the node's Linux.
	__u64 enclave;
	__u8 container[128];
	__u8 group[192];
};
_Static_assert(sizeof(struct skerry_xemem_holder) == 336, "layout");

struct skerry_xemem_segment {
	__u64 id;
	__u64 size;
	__u32 flags;
	__u32 mode;
	// The owner's ids.
	__u32 user;
	__u32 group;
	__u8 name[64];
	struct skerry_xemem_holder owner;
};
_Static_assert(sizeof(struct skerry_xemem_segment) == 432, "layout");

struct skerry_xemem_attachment {
	// A segment of the holder's group.
	__u64 segment;
	__u64 offset;
	__u64 size;
	// The bytes that have been resolved to frames, which are held for it.
	__u64 resident;
	// `XPMEM_READ_ONLY` or `XPMEM_READ_WRITE`.
	__u64 access;
	struct skerry_xemem_holder holder;
};
_Static_assert(sizeof(struct skerry_xemem_attachment) == 376, "layout");

// Pages of Linux's that attachments hold. They count against the container that exports them.
struct skerry_xemem_pins {
	__u64 bytes;
	__u64 limit;
	__u8 container[128];
};
_Static_assert(sizeof(struct skerry_xemem_pins) == 144, "layout");

#define SKERRY_BRIDGE_SLOT 0xfUL
#define SKERRY_BRIDGE_MAILBOX 0x0UL
// In `InterruptStatus`: a box has changed.
#define SKERRY_BRIDGE_MAIL 0x1UL
// In `InterruptStatus`: the group has a new name, and a lookup has asked to hear of that.
#define SKERRY_BRIDGE_NEWS 0x2UL
// The aperture starts at the first multiple of its size above the guest's memory.
#define SKERRY_APERTURE_SIZE 0x8000000000UL
// The boxes of one direction. The first half is for prompt calls, which so never wait behind others.
#define SKERRY_BRIDGE_BOXES 0x10UL
#define SKERRY_BRIDGE_BODY_SIZE 0x7e8UL
// The node ends a guest that takes longer over a prompt call, or whose late answers add up to that.
#define SKERRY_BRIDGE_PROMPT_SECONDS 0xaUL
// From a lender: stop using the `BridgeRange`.
#define SKERRY_BRIDGE_WITHDRAW 0x1UL
// From the node: signal the segment whose key is the body.
#define SKERRY_BRIDGE_SIGNAL 0x2UL
#define SKERRY_BRIDGE_LAST_PROMPT 0xfUL
// From a borrower: fill in a `BridgeFinding`, and return the number of runs. `EBUSY` asks for another try.
#define SKERRY_BRIDGE_FIND 0x10UL
// From a guest: it no longer uses the window whose key is the body.
#define SKERRY_BRIDGE_CLOSE 0x11UL
// From a guest: make the call of `/dev/xpmem` that a `BridgeRequest` describes.
#define SKERRY_BRIDGE_IOCTL 0x12UL
// From a guest: the process whose key is the body gives up all it has.
#define SKERRY_BRIDGE_LEAVE 0x13UL
#define SKERRY_BRIDGE_RUNS 0x3eUL
#define SKERRY_BRIDGE_GROUPS 0x1c8UL

struct skerry_bridge_box {
	// The caller counts this up after the rest of the call.
	__u32 asked;
	// The other end makes this equal after the rest of the answer.
	__u32 answered;
	__u16 kind;
	// While this is not 0, the caller watches `answered` and needs no interrupt.
	__u16 watching;
	// The bytes of the body that travel, each way.
	__u32 size;
	__u64 result;
	__u8 body[2024];
};
_Static_assert(sizeof(struct skerry_bridge_box) == 2048, "layout");

// It is aligned to its size, and starts as zeros.
struct skerry_mailbox {
	struct skerry_bridge_box from_guest[16];
	struct skerry_bridge_box from_node[16];
};
_Static_assert(sizeof(struct skerry_mailbox) == 65536, "layout");

// Addresses of a window, which are the exporter's.
struct skerry_bridge_range {
	__u64 window;
	__u64 start;
	__u64 end;
};
_Static_assert(sizeof(struct skerry_bridge_range) == 24, "layout");

// Adjacent frames at adjacent addresses. They last until they are withdrawn.
struct skerry_bridge_run {
	__u64 address;
	__u64 frames;
	__u64 size;
	__u64 writable;
};
_Static_assert(sizeof(struct skerry_bridge_run) == 32, "layout");

struct skerry_bridge_finding {
	// No run reaches out of this.
	struct skerry_bridge_range range;
	// The first run holds this, and each other starts where the one before ends.
	__u64 address;
	struct skerry_bridge_run runs[62];
};
_Static_assert(sizeof(struct skerry_bridge_finding) == 2016, "layout");

// A process exists on the node from its first request on. Some calls differ from their ioctls:
//
// - An attachment is lent, and not mapped. Its `address` comes back as the start of the window, and the
//   result is the kind of access.
// - A lookup never waits. Any `milliseconds` but 0 ask for `BRIDGE_NEWS`.
// - A list's `entries` is the index of the first that is wanted. They come back in `more` without their
//   owners, and the result is their number.
struct skerry_bridge_request {
	__u64 process;
	// The key of a new segment, which is that of its window too, or of a new attachment.
	__u64 window;
	__u32 command;
	// The caller's effective ids.
	__u32 user;
	__u32 group;
	__u32 group_count;
	__u64 argument[16];
	// Its other groups.
	__u32 more[456];
};
_Static_assert(sizeof(struct skerry_bridge_request) == 1984, "layout");

#endif
