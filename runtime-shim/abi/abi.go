// Code generated from kernel/abi by `cargo run -p skerry-abi`. DO NOT EDIT.

// Package abi is the Go view of kernel/abi.
package abi

// The module, the co-kernel, the proxy and the shim work together only at equal versions.
const ABIVersion = 0x1

// The pool's unit of memory. Blocks are aligned to their size.
const BlockSize = 0x8000000

// The lowest address that a program can map.
const UserStart = 0x10000

// The end of a program's address space. The proxy keeps its own memory above it.
const UserEnd = 0x700000000000

const RingSlots = 0x200

// In the `flags` of a request: queue the reply without interrupting a core.
const MessageQuiet = 0x1

// In the `flags` of `UP_CALL`: `SIGTTIN`, or `SIGTTOU`, is neither blocked nor ignored, so a terminal may raise it.
const MessageStopOnRead = 0x2

const MessageStopOnWrite = 0x4

// Core `core` is running, and has left the boot stack.
const UpCoreReady = 0x1

// Request for a twin: make system call `number` with `args`. The result is `-CALL_NOT_STARTED`
// if an interruption came before the call began.
const UpCall = 0x2

// Interrupt the twin's `UP_CALL` with this `token`, unless that has been answered.
const UpInterrupt = 0x3

// Request for a twin: start another twin, which inherits its credentials. The result is the
// thread id.
const UpNewTwin = 0x4

// For a twin: end.
const UpEndTwin = 0x5

// For a twin: end the process with exit code `args[0]` or, if `args[1]` is not 0, by that signal.
// If Linux then dumps core, the file consists of the `args[3]` `CorePart`s at `args[2]` in the mirror.
const UpExit = 0x6

// The grant has run out and `process` is the victim: count that, and kill its proxy.
const UpOutOfMemory = 0x7

// Request for a twin: open the file at the path `args[0]` in the mirror for execution, as
// `execve` would. The reply is that of `UP_OPEN_MAPPED`.
const UpOpenExecutable = 0x8

// Request for a twin: take hold of descriptor `args[0]` for a private mapping, with `mmap`'s
// checks. The result is a file handle, `args[1]` the size and `args[2]` the `FILE_` flags.
// Opens that are sure to see the same contents get the same handle, and each needs a close.
const UpOpenMapped = 0x9

// Request: read `args[2]` bytes at offset `args[1]` of file `args[0]` to the physical address
// `args[3]`. The result is the bytes read, which are fewer only at the end of the file.
const UpReadFile = 0xa

// Drop one open of file `args[0]`.
const UpCloseFile = 0xb

// Answers the `DOWN_FAULT` with this `token`. If `args[2]` is 0 the access fails. Otherwise that
// many pages from the address `args[0]`, the faulting one among them, are the frames from the
// physical address `args[1]`. They are writable if `args[3]` is 1. Read-only frames may enter
// only a part of the mirror that can never become writable. A later `UP_REVOKE` wins.
const UpLend = 0xc

// Unmap the addresses from `args[0]` up to `args[1]` in the mirror of `process`. That happens
// before any later request reaches a twin of the process, and soon even if none does.
const UpRevoke = 0xd

// Make the addresses from `args[0]` up to `args[1]` one mapping of the mirror: writable if
// `args[2]` is 1, else read-only. That happens before any later request reaches a twin of the
// process. A new mirror is one writable mapping.
const UpProtect = 0xe

// The `args[1]` frames from the physical address `args[0]` were lent and have been revoked
// everywhere. Each comes back in a `DOWN_RETURN` when Linux has no reference to it left.
const UpRecall = 0xf

// Request for a twin: let `/proc` show file `args[0]` as the executable, the addresses from
// `args[1]` up to `args[2]` as the command line, and from there to `args[3]` as the environment.
// The process is named after the string at `args[4]`.
const UpDescribe = 0x10

// Request for a twin: fork the proxy, with the `clone` flags `args[1]` and its `parent_tid` in
// `args[2]`. The result is the child's pid. The child's mirror is empty, apart from the shared
// mappings that it inherits. Its `DOWN_LAUNCH`, or else a `DOWN_STILLBORN`, has `args[0]` as its
// token. The module gives the proxy the child's descriptor in `args[5]`.
const UpFork = 0x11

// Request for a twin: execute the proxy anew, so that Linux does all that `execve` does outside
// memory. That ends the process, and a successor is announced as for `UP_FORK`. The module gives
// the proxy its own executable in `args[4]`, and the successor's descriptor in `args[5]`.
const UpExec = 0x12

// Request for a twin: stop the proxy by the signal `args[0]`, unless that is 0. Either way, the
// answer comes when the proxy may run.
const UpStop = 0x13

// Request for a twin: `signalfd4` with the descriptor `args[0]`, the set `args[1]` and the flags
// `args[2]`. Reading it waits for `UP_PENDING`, and then fails with `CALL_READ_SIGNALS`.
const UpSignalReader = 0x14

// The signals that are now pending for `thread`, or for the whole `process` if that is 0, are `args[0]`.
const UpPending = 0x15

// Request: count those of the `args[1]` frames from the physical address `args[0]` that Linux
// still references. At most 512 frames. If it names a `process`, that one's revocations come first.
const UpCountPinned = 0x16

// Request: the frame at the address `args[0]` of a shared mapping in the proxy of `process`, for
// writing if `args[1]` is 1. The result is its physical address, and `args[1]` is 1 if it may be
// written. The co-kernel may use it until it answers a later `DOWN_WITHDRAW` for that address.
const UpBorrow = 0x17

// Request for a twin: write the device, the inode and the path of file `args[0]`, as a line of
// `/proc/PID/maps` has them, to the page at `args[1]` in the mirror. The result is the length.
const UpNameFile = 0x18

// Unmap the addresses from `args[0]` up to `args[1]`, which lie outside the mirror, in the proxy
// of `process`. It is ordered as `UP_PROTECT` is.
const UpUnmap = 0x19

// Request for a twin: give the proxy the handler `args[1]` and the flags `args[2]` for signal `args[0]`.
// The handler is `SIG_DFL`, `SIG_IGN` or `HANDLER_FORWARDS`.
const UpSignalAction = 0x1a

// Request for a twin: fail with `EPERM` unless its credentials let it inspect the process `args[0]`.
// Its real ids count if `args[1]` is 1, and otherwise those for files.
const UpMayInspect = 0x1b

// The `args[2]` pages from the address `args[0]` of `process` are the frames from the physical address
// `args[1]`, which are writable if `args[3]` is 1. Importers may have them as if they were lent.
// From now on `UP_REVOKE` is ordered only as `UP_PROTECT` is, and also takes pages from importers.
const UpPublish = 0x1c

// Request for a twin: do nothing. By the answer, all earlier changes to the mirror have been made.
const UpSettle = 0x1d

// Request: like `UP_BORROW`, for an XEMEM attachment. The result is the number of `Imported` extents
// in the page at the physical address `args[2]`. The first has the address, and the others follow it.
const UpImport = 0x1e

// The guest has ended, or cannot start, for the reason in `Control.reason`.
const UpGuestEnded = 0x1f

// The block at the physical address `args[0]`, of NUMA node `args[1]`, joins the grant.
const DownAddBlock = 0x40

// A proxy has started as `process`, with the twin `thread` whose id is also its process id.
// File `args[0]`, of `args[1]` bytes, holds its `Launch` record. One that a fork or an exec has
// made has a `token` in place of a record.
const DownLaunch = 0x41

// Answers a request, and interrupts the `core` that the request named. After a long wait, an idle
// core takes that one's place if it is busy.
const DownReply = 0x42

// Linux touched the address `args[0]` in the mirror of `process`; it writes if `args[1]` is 1.
// If `args[2]` is 1 an importer did, and `UP_PUBLISH` for the page comes before the answer.
const DownFault = 0x43

// The `args[1]` frames from the physical address `args[0]` are free. No core is interrupted.
const DownReturn = 0x44

// A signal for `thread`, or for the whole `process` if that is 0. `args` is the start of its
// `siginfo_t`. A signal that a call raised comes before the reply to that call.
const DownSignal = 0x45

// The proxy of `process` has ended, and its mirror is empty. No process id is used twice.
const DownProcessGone = 0x46

// Linux is stopping or freezing the twin `thread`, or all of `process` if that is 0. Each thread
// concerned sends `UP_STOP` before it computes on.
// See `Control.acknowledged`.
const DownHold = 0x47

// The process with this `token` will never be launched.
const DownStillborn = 0x48

// Linux needs the frames back that `process` has borrowed from `args[0]` up to `args[1]`.
// See `Control.acknowledged`.
const DownWithdraw = 0x49

// Start the guest on `args[2]` cores. `args[0]` and `args[1]` are the fields of `GuestStart`.
const DownStartGuest = 0x4a

// In `args[1]` of a reply of `-ESRCH`: no twin had taken the request.
const NeverBegun = 0x1

// Linux's `ERESTARTNOINTR`.
const CallNotStarted = 0x201

// The call reads a signal descriptor, which the co-kernel must do. `args[1]` of the reply is its set.
const CallReadSignals = 0x258

// The signal interrupts the twin's call, and is passed in.
const HandlerForwards = 0x2

// The file lies on a `noexec` mount.
const FileNoExec = 0x1

// The file is `/dev/zero`. No handle was opened.
const FileZero = 0x2

// The file is part of the image, so holding it open after its last use hinders nobody.
const FileOfImage = 0x4

type Message struct {
	Kind uint16

	Flags uint16

	// The index of the core that sent the message.
	Core uint32

	Process uint32

	Thread uint32

	Token uint64

	Number uint64

	Args [6]uint64
}

// Bytes of the mirror that go into a core file. Parts come in the order of their offsets, and the file
// has zeros between them.
type CorePart struct {
	Offset uint64

	Address uint64

	Size uint64
}

// Adjacent frames of an attachment.
type Imported struct {
	Address uint64

	Frames uint64

	Size uint64

	Writable uint64
}

// A `Message` in shared memory. Its reader copies it out before looking at it.
type Slot struct {
	Words [10]uint64
}

// A queue with one writer and one reader. Message `n` is in `slots[n % RING_SLOTS]`.
//
// Each side publishes its count with release order and reads the other's with acquire order.
// A writer that finds the ring full rings the reader's doorbell and waits.
type Ring struct {
	Written uint64

	WriterPadding [15]uint64

	Read uint64

	ReaderPadding [15]uint64

	Slots [512]Slot
}

// An I/O APIC names its destination in eight bits, and 255 means all.
const MaxGuestCores = 0xff

const MaxGuestDevices = 0x10

const GuestLowMemory = 0xc0000000

const GuestHighMemory = 0x100000000

// The registers of slot `n` are at `GUEST_DEVICES + n * GUEST_DEVICE_SIZE`.
const GuestDevices = 0xd0000000

const GuestDeviceSize = 0x1000

// Slot `n` raises the I/O APIC's pin, or the SPI, `GUEST_FIRST_INTERRUPT + n`, on an edge.
const GuestFirstInterrupt = 0x8

// Where a secure guest shares memory with its devices.
const GuestWindow = 0xe0000000

const GuestWindowSize = 0x1000000

// The local APICs are always in x2APIC mode. There is no PIC, PIT, RTC or PCI.
const GuestX86IoApic = 0xfec00000

// As much of an 8250 as `earlycon` needs. Its lines go to the enclave's log.
const GuestX86ConsolePort = 0x3f8

// ACPI's sleep control and status register. Any sleep state turns the guest off.
const GuestX86SleepPort = 0x600

// ACPI's reset register.
const GuestX86ResetPort = 0x601

// A GICv3 without an ITS. Each vCPU has 128 KiB of redistributor. PSCI is called with `hvc`.
const GuestArm64Distributor = 0xc0000000

const GuestArm64Redistributors = 0xc0100000

// As much of a PL011 as `earlycon` needs.
const GuestArm64Console = 0xc0010000

// Where the device tree and the kernel's Image are loaded. Linux takes 0 for no device tree.
const GuestArm64Tree = 0x200000

const GuestArm64Kernel = 0x400000

// On an enclave that hosts a guest: return its one guest descriptor. The argument is unused.
const IoctlOpenGuest = 0xc008b930

// On a guest: describe it.
const IoctlGuestInfo = 0xc018b931

// On a guest that has not started: return the descriptor of the slot that the argument points at, which is
// not the bridge's.
const IoctlOpenDevice = 0xc008b932

// On a guest: start its first vCPU, once.
const IoctlStartGuest = 0xc010b933

// On a device: take what has happened since the last call, which may be nothing. It never waits.
const IoctlDeviceEvent = 0xc020b934

// On a device: finish the access of the last event. The argument points at the value that was read.
const IoctlDeviceAnswer = 0xc008b935

// On a device: set the bits that the argument points at in `InterruptStatus`, and interrupt the guest.
const IoctlDeviceInterrupt = 0xc008b936

const AccessNone = 0x0

const AccessRead = 0x1

const AccessWrite = 0x2

// The guest's timer is due.
const ExitTimer = 0x0

// Another vCPU has sent it an interrupt.
const ExitPeerInterrupt = 0x1

// The node has interrupted it, for a device.
const ExitNodeInterrupt = 0x2

// It has become able to take an interrupt that was waiting.
const ExitInterruptWindow = 0x3

// It has used its interrupt controller or its timer.
const ExitInterruptController = 0x4

// It has used another model-specific or system register, or asked what the CPU is.
const ExitRegister = 0x5

const ExitPort = 0x6

// It has used the registers of a device that lie in its address space.
const ExitDevice = 0x7

// It has touched any other address that is not mapped.
const ExitNestedPageFault = 0x8

const ExitHypercall = 0x9

const ExitOther = 0xa

// Room for the reasons, so that a `VcpuLine` is whole cache lines.
const ExitReasons = 0xf

// In `VcpuLine.translations`: the core is in the guest.
const TranslationsInUse = 0x1

// In `VcpuLine.translations`: the module has removed some, which the core must forget before it enters again.
const TranslationsStale = 0x2

type GuestInfo struct {
	// A multiple of 2 MiB.
	MemorySize uint64

	CoreCount uint64

	// 1 for a secure guest.
	Secure uint64
}

// On x86-64 the vCPU starts by Linux's 32-bit boot protocol: in flat protected mode, with `argument` in
// `esi`. On arm64 it starts at EL1 with its MMU off, and `argument` in `x0`.
type GuestStart struct {
	Entry uint64

	Argument uint64
}

// The guest chooses every field.
type DeviceEvent struct {
	// One bit for each queue that has been notified. Queues from 63 on share the last bit.
	Queues uint64

	// Unless this is `ACCESS_NONE`, a vCPU waits for `IOCTL_DEVICE_ANSWER`, after a write too.
	Access uint32

	// 1, 2, 4 or 8 bytes.
	Size uint32

	// From the start of the slot.
	Offset uint64

	Value uint64
}

// What the module and the VMM share about one slot.
type DeviceLine struct {
	// The VMM rings Linux only for a bit that was clear, and the module clears them only for a back end.
	// So a guest cannot interrupt the node faster than its back ends work.
	Queues uint64

	// `InterruptStatus`.
	Causes uint32

	// The core that the guest has routed the slot's interrupt to.
	Target uint32

	// Set by the VMM after the four fields below, and cleared by the module after `value`.
	Access uint32

	// The core that waits for the answer.
	Asker uint32

	Size uint32

	Offset uint32

	Value uint64

	Padding [11]uint64
}

// What the module and the VMM share about one vCPU.
type VcpuLine struct {
	// By reason.
	Exits [15]uint64

	// For x86-64, where no core can empty the TLB of another.
	Translations uint64
}

// The part of `Control` that concerns a guest.
type GuestControl struct {
	Devices [16]DeviceLine

	Vcpus [255]VcpuLine

	// The bytes of the first block that the co-kernel keeps, or 0 if the enclave hosts no guest.
	Kept uint64

	// One bit for each slot that has a back end. Only the bridge can come once the guest has started.
	Present uint32

	// One bit for each slot whose interrupt the VMM has yet to pass on.
	Raised uint32

	// The guest's address of the aperture, which `bridge.rs` describes.
	Aperture uint64

	// On x86-64, the module's nested table for it.
	ApertureTable uint64

	// 1 for a secure guest.
	Secure uint64

	Padding [11]uint64

	// Set while a core is in VMX operation, where it ignores INIT. After `Control.stopping`, an NMI ends that.
	InVmx [256]uint8
}

// "SKERRYCK" in little-endian order.
const ImageMagic = 0x4b43595252454b53

// Where the control area lies in the first block.
const ControlOffset = 0x40000

// Where the image lies in the first block.
const ImageOffset = 0x80000

// The most cores that one enclave can hold.
const MaxEnclaveCores = 0x400

// The longest seccomp filter, in instructions. Linux has the same limit.
const MaxFilterLength = 0x1000

const LogSize = 0x8000

const ReasonSize = 0x100

// The x86-64 vector that the module sends to a core after it has queued a message.
const X86DoorbellVector = 0xf0

// In `Control.platform_flags`: Linux runs the local APICs in x2APIC mode.
const PlatformX2apic = 0x1

// In `Control.platform_flags`: the CPU can fault on a lock that spans two cache lines.
const PlatformSplitLock = 0x8

// The arm64 SGI that the module sends to a core after it has queued a message.
const Arm64DoorbellSgi = 0x0

// The SGI with which an enclave's cores interrupt each other.
const Arm64PeerSgi = 0x1

// The numbers that the Base System Architecture gives the virtual timer and the GIC's maintenance.
const Arm64TimerPpi = 0x1b

const Arm64MaintenancePpi = 0x19

// In `Control.platform_flags`: the enclave runs under the monitor, and rings Linux through it.
const PlatformMonitor = 0x2

// In `Control.platform_flags`: PSCI is called with `hvc`, not `smc`.
const PlatformPsciHvc = 0x4

// The start of a co-kernel image.
type ImageHeader struct {
	// A jump over this header.
	Jump uint64

	Magic uint64

	ABIVersion uint32

	// The ELF machine number of the architecture.
	Machine uint32

	// The length of the image file.
	FileSize uint64

	// The bytes that the image occupies when it runs.
	MemorySize uint64
}

// A line that converts the cycle counter to time:
// `monotonic + ((now - counter) * scale >> 32)` nanoseconds, in 128-bit arithmetic.
type ClockLine struct {
	Counter uint64

	Monotonic uint64

	Scale uint64

	// What to add to the monotonic clock for `CLOCK_REALTIME`, `CLOCK_BOOTTIME` and `CLOCK_TAI`.
	RealtimeOffset uint64

	BoottimeOffset uint64

	TaiOffset uint64
}

// Linux's clocks. Programs map this page, so it holds nothing else.
//
// The module fills the line that is not current, and then increments `generation`. A reader takes
// `lines[generation % 2]` and retries if `generation` has moved, so it never waits for the writer.
// Successive lines never make the monotonic clock step back.
type ClockPage struct {
	Generation uint64

	Lines [2]ClockLine

	Padding [499]uint64
}

// One instruction of classic BPF, laid out as Linux's `struct sock_filter`.
type FilterInstruction struct {
	Code uint16

	IfTrue uint8

	IfFalse uint8

	Operand uint32
}

// What the module and a co-kernel share. Plain fields do not change after the first core starts.
type Control struct {
	Clock ClockPage

	// Messages to Linux. The co-kernel rings the doorbell after it has queued one.
	Up Ring

	// Messages to the co-kernel.
	Down Ring

	Guest GuestControl

	// The frequency of the cycle counter.
	CounterHz uint64

	// The frequency of the local timer before any divider, or 0 if the co-kernel must measure it.
	TimerHz uint64

	PlatformFlags uint64

	// The physical address of the local APIC, or of the GIC's distributor.
	InterruptController uint64

	// On arm64, `AT_HWCAP` and `AT_HWCAP2` as Linux gives them.
	Capabilities [2]uint64

	// The doorbell into Linux. On x86-64: the vector, with the APIC id in the upper half.
	// On arm64: the interrupt id of an SPI.
	// Linux may move the interrupt, so the co-kernel reads this for every ring.
	Doorbell uint64

	// Entropy from Linux, for this enclave alone.
	Seed [32]uint8

	// The container's seccomp filter. A length of 0 means that it has none.
	FilterLength uint64

	Filter [4096]FilterInstruction

	// Set, and followed by the doorbell, when the co-kernel has panicked and `reason` is written.
	Panicked uint32

	// Set, and followed by a doorbell for each core, to make arm64 cores turn themselves off.
	Stopping uint32

	Reason [256]uint8

	// The token of the last `DOWN_WITHDRAW` or `DOWN_HOLD` that has been carried out. Tokens count up.
	// They are not answered in the other ring, whose reader may be the one who waits.
	Acknowledged uint64

	// Bytes of the grant that the co-kernel uses for itself: image, tables and heap.
	KernelBytes uint64

	// Bytes of the grant that are free.
	FreeBytes uint64

	// For each core, the nanoseconds that it has spent on threads, in the upper 63 bits. While the
	// lowest bit is set the core is busy, and those bits hold the monotonic clock less that time.
	Busy [1024]uint64

	// The bytes logged so far. Byte `n` is at `log[n % LOG_SIZE]`.
	LogLength uint64

	Log [32768]uint8
}

const IoctlType = 0xb9

const NameSize = 0x80

// System calls below this number are counted one by one.
const CountedCalls = 0x200

// On any descriptor: the module's `ABI_VERSION`. This call never changes.
const IoctlVersion = 0xc008b900

// Take the pool from Linux: all that is asked, or nothing.
const IoctlReserve = 0xc110b901

// List a `CoreInfo` for each core of the pool.
const IoctlListCores = 0xc018b902

// List a `BlockInfo` for each block of the pool.
const IoctlListBlocks = 0xc018b903

// List an `EnclaveInfo` for each enclave, and for those that ended most recently.
const IoctlListEnclaves = 0xc018b904

// List the bytes of the log of the enclave with this `id`.
const IoctlListLog = 0xc018b905

// List, as a `u64` for each system call number, the delegated calls of the enclave with this `id`.
const IoctlListCalls = 0xc018b906

// Boot an enclave and return its descriptor. Fails with `EBUSY` if the pool could meet the
// request once other enclaves have ended.
const IoctlCreate = 0xc1b8b907

// On an enclave: describe it.
const IoctlEnclaveInfo = 0xc250b908

// On an enclave: return the descriptor for the proxy of one new process. The argument is unused.
// The enclave ends when its own descriptor is closed, whatever proxies remain: they are killed.
const IoctlNewProcess = 0xc008b909

const ResourceFree = 0x0

// Held by an enclave.
const ResourceUsed = 0x1

// On its way back: being wiped, or still referenced by Linux.
const ResourceReturning = 0x2

// A core that could not be stopped or started.
const ResourceLost = 0x3

const EnclaveRunning = 0x0

// The co-kernel failed. Its cores are stopped and its proxies killed.
const EnclaveCrashed = 0x1

// Only the record and the log remain. `reason` is not empty if the enclave had crashed.
const EnclaveEnded = 0x2

// In `flags`: the kubelet granted the resources, and so accounts for them itself.
const EnclaveFromKubelet = 0x1

// In `flags`: the co-kernel hosts a guest, and runs no process. However the guest ends, that is a crash.
const EnclaveHostsGuest = 0x2

// In `flags`, with `ENCLAVE_HOSTS_GUEST`: the monitor protects the guest from the node.
const EnclaveSecure = 0x4

// In `Create.cpus` and `Create.nodes`: let the module choose.
const Any = 0xffffffff

type Reserve struct {
	// `core_count` Linux CPU numbers as `u32`, or 0 to let the module choose.
	CPUs uint64

	CoreCount uint32

	BlockCount uint32

	Error [256]uint8
}

type List struct {
	ID uint64

	Entries uint64

	Capacity uint32

	Count uint32
}

// A physical core. An enclave runs on its first hardware thread, and the others stay parked.
type CoreInfo struct {
	// The Linux number of its first hardware thread.
	CPU uint32

	Node uint32

	Threads uint32

	State uint32

	// The enclave that holds it, or held it if it is returning.
	Enclave uint64

	// Why it is lost.
	Reason [256]uint8
}

type BlockInfo struct {
	Address uint64

	Node uint32

	State uint32

	// The enclave that holds it, or held it if it is returning.
	Enclave uint64
}

type EnclaveInfo struct {
	// Never 0, and never used twice while the module is loaded.
	ID uint64

	Name [128]uint8

	State uint32

	Flags uint32

	CoreCount uint32

	BlockCount uint32

	// `CLOCK_REALTIME` nanoseconds.
	Started uint64

	KernelBytes uint64

	FreeBytes uint64

	BusyNanoseconds uint64

	DelegatedCalls uint64

	MirrorFaults uint64

	// Frames that the co-kernel has freed and Linux still references.
	QuarantinedFrames uint64

	OOMKills uint64

	// A guest's exits, by the `EXIT_` constants.
	Exits [15]uint64

	Reason [256]uint8
}

type Create struct {
	Name [128]uint8

	Flags uint32

	CoreCount uint32

	BlockCount uint32

	FilterLength uint32

	// For each core, its Linux CPU number or `ANY`, as `u32`.
	CPUs uint64

	// For each block, its NUMA node or `ANY`, as `u32`.
	Nodes uint64

	// The container's seccomp filter, as `filter_length` times `FilterInstruction`.
	Filter uint64

	Image uint64

	ImageSize uint64

	Error [256]uint8
}

// List the container's seccomp filter, as `FilterInstruction`.
const IoctlListFilter = 0xc018b920

// Start the process, once. The argument, by value, is a descriptor of its `Launch` record.
// A process that a fork or an exec has made needs none.
const IoctlLaunch = 0xc008b921

// Answer the calling twin's last request, and wait for its next one.
const IoctlServe = 0xc058b922

// Pass a signal in. The argument is a `Message` with the `thread` and `args` of `DOWN_SIGNAL`.
const IoctlSignal = 0xc050b923

// Pass in every signal that is sent to the process from now on. The argument is unused.
const IoctlPassSignals = 0xc008b924

// In `Launch.flags`: the container runs with `no_new_privs`.
const LaunchNoNewPrivileges = 0x1

const ResourceLimits = 0x10

// `SIGSTKFLT`, which Linux never raises. With `SI_KERNEL` it interrupts a twin's call.
const KickSignal = 0x10

type Exchange struct {
	// The result of the last request, if the twin has had one.
	Result uint64

	// Its `flags` arrive as 0, and are the proxy's to use.
	Request Message
}

// The start of a launch record. Strings follow, each ended by a zero byte: the path of the
// executable, then the arguments, then the environment.
type Launch struct {
	Flags uint32

	Reserved uint32

	ArgumentCount uint32

	EnvironmentCount uint32

	// The real and effective user id, then the real and effective group id.
	IDs [4]uint32

	// The signals that the process inherits as ignored, and as blocked.
	IgnoredSignals uint64

	BlockedSignals uint64

	// The soft and the hard value of each resource limit, in Linux's order.
	Limits [32]uint64
}

// Returns `MONITOR_MAGIC`, and `ABI_VERSION` in x1. x2 is 1 if guests can be secure. x3 counts Linux's
// stores to donated memory, and its first load from each large page of that.
const MonitorProbe = 0xc6005c00

// Makes an enclave with an empty stage 2, whose doorbell is SPI x1 of the distributor at x2.
// Returns its VMID.
const MonitorCreate = 0xc6005c01

// Grants enclave x1 the block at x2, which no enclave holds.
const MonitorGrant = 0xc6005c02

// Starts the core with the affinity x2, which is off, in enclave x1. It enters at x3, in one of
// the enclave's blocks, as PSCI's `CPU_ON` would start it at EL1 with the context x4.
const MonitorStart = 0xc6005c03

// Empties the stage 2 of enclave x1, so that each of its cores faults and is turned off. The
// caller wakes the cores that sleep, with an interrupt.
const MonitorRecall = 0xc6005c04

// Returns 1 if the monitor has stopped enclave x1 for what it did, and otherwise 0. Then x1 is
// the syndrome, x2 the physical address that it touched, and x3 its program counter. The
// monitor rings the doorbell when it stops an enclave.
const MonitorViolation = 0xc6005c05

// Forgets enclave x1, whose cores have all left it, and whose donations have all been reclaimed.
const MonitorDestroy = 0xc6005c06

// From an enclave: raises its doorbell in Linux.
const MonitorRing = 0xc6005c07

// Lets enclave x1 use the page at x2 too, or the large page if x3 is 1. It has no part of that yet.
const MonitorShare = 0xc6005c08

// Takes that back, given the same arguments.
const MonitorUnshare = 0xc6005c09

// From an enclave: shows its guest the large page at x2, of its own blocks, at the address x1.
// A secure guest takes such pages only in its window.
const MonitorMapGuest = 0xc6005c0a

// From an enclave: resets this core's vCPU, to start at x1 with the context x2 and the affinity x3.
// A secure guest's vCPU must be waiting to start, and starts where the guest has said.
const MonitorResetVcpu = 0xc6005c0b

// From an enclave: runs this core's vCPU until it exits. x1 is a `RESUME_` constant, and x2 its value.
// If x3 is 1, the maintenance interrupt comes when the list registers run low. x5 to x8 are those
// registers, in and out.
//
// Returns the syndrome, or 0 for an interrupt. After a call, x1 to x4 are the guest's x0 to x3.
// After an abort, x1 is the guest's address. After a write to that or to a system register, x2 is the value.
const MonitorRunVcpu = 0xc6005c0c

// Shows the guest of enclave x1 the page at x3, at the address x2, which is above all its memory. x4 has
// the `SHOW_` flags.
const MonitorShowGuest = 0xc6005c0d

// Takes away the page that the guest of enclave x1 is shown at x2, or the large page if x3 is 1.
const MonitorHideGuest = 0xc6005c0e

// From an enclave: gives its guest, at the address x1, the x3 bytes at x2. Those are large pages of one
// of its blocks, which nobody else has been shown. The guest has no memory yet, or only donations.
const MonitorDonate = 0xc6005c0f

// From an enclave: measures its secure guest's kernel and device tree, and lets the first vCPU start.
// The guest's memory is fixed from here on.
const MonitorLaunch = 0xc6005c10

// Ends enclave x1, whose cores have all left it. Wipes one large page that it has donated, and gives that
// back to Linux. Returns 1, or 0 if there was none.
const MonitorReclaim = 0xc6005c11

// Replaces the guest's register, which starts as zeros, by the SHA-256 of it and the digest in x1 to x4.
const SecureExtend = 0xc6005d00

// Returns the digests of the kernel and the device tree and the platform's public key, in x1 to x12,
// and the `REPORT_` flags in x13.
const SecureDescribe = 0xc6005d01

// Returns the register in x1 to x4, and in x5 to x12 the platform's Ed25519 signature of: `REPORT_MAGIC`,
// the flags, the digests of the kernel and the device tree, the register, and the digest given in x1 to x4.
const SecureSign = 0xc6005d02

// "SKERRYR1" in little-endian order.
const ReportMagic = 0x3152595252454b53

// The key is an emulator's.
const ReportDevelopmentKey = 0x1

// On a secure guest's `/dev/skerry-attest`: make one of the `SECURE_` calls.
const IoctlSecureCall = 0xc070b938

const ShowLarge = 0x1

const ShowWritable = 0x2

// The vCPU goes on where it was.
const ResumeAsItWas = 0x0

// The instruction of the last exit is done. If it reads or calls, its result is the value.
const ResumeDone = 0x1

// The instruction of the last exit is undefined.
const ResumeUndefined = 0x2

const ListRegisters = 0x4

// "SKERRYM" in little-endian order.
const MonitorMagic = 0x4d595252454b53

const MonitorNotSupported = 0x1

const MonitorInvalid = 0x2

// The caller may not do that, or may not have that memory.
const MonitorDenied = 0x3

// The core is on, or the enclave still has cores.
const MonitorBusy = 0x4

const MonitorNoRoom = 0x6

// The registers from x0 on, in and out.
type SecureCall struct {
	X [14]uint64
}

// Returns `XPMEM_STOCK_VERSION`.
const XpmemIoctlVersion = 0x7800

const XpmemIoctlMake = 0x7801

// The argument points at the segment's id.
const XpmemIoctlRemove = 0x7802

const XpmemIoctlGet = 0x7803

// The argument points at the access id. Its attachments are unmapped.
const XpmemIoctlRelease = 0x7804

const XpmemIoctlAttach = 0x7805

// The argument points at an address in the attachment. An address that is not mapped is no error.
const XpmemIoctlDetach = 0x7806

// The stock library's hooks around `fork`, which have nothing to do here.
const XpmemIoctlForkBegin = 0x7807

const XpmemIoctlForkEnd = 0x7808

const XpmemStockVersion = 0x27004

// The error number that tells a forked child to open the device again.
const XpmemReopen = 0x7d4

const XpmemReadOnly = 0x1

const XpmemReadWrite = 0x2

const XpmemPermitMode = 0x1

// Fails with `EEXIST` if the group has a segment with that name or requested id.
const XememIoctlMake = 0xc070b940

// Fails with `ENOENT` if there is no such segment after `milliseconds`, and with `EINTR` for a signal.
const XememIoctlLookup = 0xc058b941

// Adds 1 to the segment's event descriptor. The argument points at an access id. Fails with `EINVAL`
// if the segment takes no signals.
const XememIoctlSignal = 0xc008b942

// List a `XememSegment` for each segment of the caller's group.
const XememIoctlList = 0xc018b943

// For co-kernels: attach within addresses that are set aside. They start at `address`, and are
// `XEMEM_SLACK` longer than `size` if `flags` is 1. With an `address` of 0 the arguments are only checked.
// The result is the kind of access.
const XememIoctlAttachWithin = 0xc028b944

// With `CAP_SYS_ADMIN`: put a container in a group. That lasts as long as its cgroup. A process in
// no such cgroup shares with those of its own cgroup alone. Fails with `ESRCH` for an unknown
// process, and with `EOPNOTSUPP` if it is in the root of the cgroup v2 hierarchy.
const XememIoctlAdmit = 0xc148b948

// With `CAP_SYS_ADMIN`: list a `XememSegment` for each segment on the node.
const XememIoctlListSegments = 0xc018b949

// With `CAP_SYS_ADMIN`: list a `XememAttachment` for each attachment whose segment still exists.
const XememIoctlListAttachments = 0xc018b94a

// With `CAP_SYS_ADMIN`: list a `XememPins` for each container that has pages pinned.
const XememIoctlListPins = 0xc018b94b

// With `CAP_SYS_ADMIN`: give a guest its bridge, unless it has it. Fails with `ESRCH` if the process or
// the guest is unknown, and with `ERANGE` if the CPU's addresses do not reach the aperture.
const XememIoctlJoin = 0xc010b94c

// The device's minor number in a guest. On the node it varies.
const XememGuestMinor = 0xf0

// In `XememMake.flags`: the segment has memory. Without it the address and the size are ignored.
const XememMemory = 0x1

// In `XememMake.flags`: the segment takes signals.
const XememSignal = 0x2

// In `XememMake.flags`: the segment gets the id that is asked for.
const XememRequest = 0x4

// Ids from 1 to this can be asked for, and each group has its own.
const XememLastWellKnown = 0x1f

const XememNameSize = 0x40

const XememGroupSize = 0xc0

// Room to give an attachment the same offset in a large page as its segment has.
const XememSlack = 0x200000

// In `XememLookup.milliseconds`.
const XememForEver = 0xffffffffffffffff

type XpmemMake struct {
	Address uint64

	// All ones mean the rest of the address space.
	Size uint64

	PermitType uint32

	Padding uint32

	Mode uint64

	// Out.
	Segment uint64
}

type XpmemGet struct {
	Segment uint64

	Flags uint32

	PermitType uint32

	PermitValue uint64

	// Out.
	Access uint64
}

type XpmemAttach struct {
	Access uint64

	Offset uint64

	Size uint64

	// Where to attach, in place of what is there, or 0. Out: where it is.
	Address uint64

	// The stock library passes its descriptor and no flags. Both are ignored.
	Descriptor uint32

	Flags uint32
}

type XememMake struct {
	// With `XEMEM_REQUEST`, its `segment` is the id that is asked for.
	Stock XpmemMake

	Flags uint32

	// With `XEMEM_SIGNAL`, an eventfd.
	Events uint32

	// Empty for none.
	Name [64]uint8
}

type XememLookup struct {
	Name [64]uint8

	Milliseconds uint64

	// Out.
	Segment uint64

	// Out.
	Size uint64
}

type XememAdmit struct {
	// A process of the container, in the caller's pid namespace.
	Pid uint64

	// What listings call the container.
	Container [128]uint8

	// Containers share if this is the same. It is not empty.
	Group [192]uint8
}

type XememJoin struct {
	// A process in the caller's pid namespace. It stands for all of the guest's, which get its group and
	// charge its cgroup.
	Pid uint64

	Enclave uint64
}

// A process, and its place in the tree of enclaves. Only an operator's listing fills it in.
type XememHolder struct {
	// Its id on the node. In an enclave, that of its proxy, and in a guest that of the `XememJoin`.
	Pid uint64

	// The enclave that runs it, or 0 for the node's Linux.
	Enclave uint64

	Container [128]uint8

	Group [192]uint8
}

type XememSegment struct {
	ID uint64

	Size uint64

	Flags uint32

	Mode uint32

	// The owner's ids.
	User uint32

	Group uint32

	Name [64]uint8

	Owner XememHolder
}

type XememAttachment struct {
	// A segment of the holder's group.
	Segment uint64

	Offset uint64

	Size uint64

	// The bytes that have been resolved to frames, which are held for it.
	Resident uint64

	// `XPMEM_READ_ONLY` or `XPMEM_READ_WRITE`.
	Access uint64

	Holder XememHolder
}

// Pages of Linux's that attachments hold. They count against the container that exports them.
type XememPins struct {
	Bytes uint64

	Limit uint64

	Container [128]uint8
}

const BridgeSlot = 0xf

const BridgeMailbox = 0x0

// In `InterruptStatus`: a box has changed.
const BridgeMail = 0x1

// In `InterruptStatus`: the group has a new name, and a lookup has asked to hear of that.
const BridgeNews = 0x2

// The aperture starts at the first multiple of its size above the guest's memory.
const ApertureSize = 0x8000000000

// The boxes of one direction. The first half is for prompt calls, which so never wait behind others.
const BridgeBoxes = 0x10

const BridgeBodySize = 0x7e8

// The node ends a guest that takes longer over a prompt call, or whose late answers add up to that.
const BridgePromptSeconds = 0xa

// From a lender: stop using the `BridgeRange`.
const BridgeWithdraw = 0x1

// From the node: signal the segment whose key is the body.
const BridgeSignal = 0x2

const BridgeLastPrompt = 0xf

// From a borrower: fill in a `BridgeFinding`, and return the number of runs. `EBUSY` asks for another try.
const BridgeFind = 0x10

// From a guest: it no longer uses the window whose key is the body.
const BridgeClose = 0x11

// From a guest: make the call of `/dev/xpmem` that a `BridgeRequest` describes.
const BridgeIoctl = 0x12

// From a guest: the process whose key is the body gives up all it has.
const BridgeLeave = 0x13

const BridgeRuns = 0x3e

const BridgeGroups = 0x1c8

type BridgeBox struct {
	// The caller counts this up after the rest of the call.
	Asked uint32

	// The other end makes this equal after the rest of the answer.
	Answered uint32

	Kind uint16

	// While this is not 0, the caller watches `answered` and needs no interrupt.
	Watching uint16

	// The bytes of the body that travel, each way.
	Size uint32

	Result uint64

	Body [2024]uint8
}

// It is aligned to its size, and starts as zeros.
type Mailbox struct {
	FromGuest [16]BridgeBox

	FromNode [16]BridgeBox
}

// Addresses of a window, which are the exporter's.
type BridgeRange struct {
	Window uint64

	Start uint64

	End uint64
}

// Adjacent frames at adjacent addresses. They last until they are withdrawn.
type BridgeRun struct {
	Address uint64

	Frames uint64

	Size uint64

	Writable uint64
}

type BridgeFinding struct {
	// No run reaches out of this.
	Range BridgeRange

	// The first run holds this, and each other starts where the one before ends.
	Address uint64

	Runs [62]BridgeRun
}

// A process exists on the node from its first request on. Some calls differ from their ioctls:
//
// - An attachment is lent, and not mapped. Its `address` comes back as the start of the window, and the
//   result is the kind of access.
// - A lookup never waits. Any `milliseconds` but 0 ask for `BRIDGE_NEWS`.
// - A list's `entries` is the index of the first that is wanted. They come back in `more` without their
//   owners, and the result is their number.
type BridgeRequest struct {
	Process uint64

	// The key of a new segment, which is that of its window too, or of a new attachment.
	Window uint64

	Command uint32

	// The caller's effective ids.
	User uint32

	Group uint32

	GroupCount uint32

	Argument [16]uint64

	// Its other groups.
	More [456]uint32
}
