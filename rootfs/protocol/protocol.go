// Package protocol is what the shim and a guest's agent say to each other: a subset of the Kata
// agent's ttrpc protocol, and the conversions between it and the OCI runtime spec.
package protocol

import "skerry.io/skerry/runtime-shim/abi"

//go:generate ./generate.sh

// The guest's vsock ports.
const (
	AgentPort = 1024
	// ForwardPort is not Kata's. It takes a TCP port as two big-endian bytes, and then
	// relays to that port of the guest's localhost.
	ForwardPort = 1025
)

// The drivers of a Storage.
const (
	DriverVirtioFS  = "virtio-fs"
	DriverEphemeral = "ephemeral"
	// DriverLocal mounts nothing: it makes a folder, usually inside an ephemeral storage.
	DriverLocal = "local"
	// DriverVerity is not Kata's.
	DriverVerity = "dm-verity"
)

// NameAnnotation tells a secure guest which container of its policy is meant.
const NameAnnotation = "io.kubernetes.cri.container-name"

// Where Kata's runtime puts things in a guest.
const (
	ShareTag     = "kataShared"
	ShareDir     = "/run/kata-containers/shared/containers"
	ShmDir       = "/run/kata-containers/sandbox/shm"
	EphemeralDir = "/run/kata-containers/sandbox/ephemeral"
)

// MaxRead is the most that one ReadStdout or ReadStderr returns: what a pipe holds.
const MaxRead = 64 << 10

// The numbers of /dev/xpmem in a guest. The agent loads XEMEM's modules for a container that lists it.
const XememMajor, XememMinor = 10, abi.XememGuestMinor
