package report

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/rootfs/verity"
)

func read(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

// sign does the monitor's part.
func sign(r *Report) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	r.PlatformKey = Hex(key.Public().(ed25519.PublicKey))
	r.Signature = ed25519.Sign(key, r.message())
}

func genuine(t *testing.T) (*Report, Expected) {
	p, digest, err := policy.Parse(read(t, "../policy/testdata/version-1.json"))
	require.NoError(t, err)
	r := &Report{
		Version: Version, Claim: Claim{"main", "nonce", "key"}, Kernel: sum("kernel"), DeviceTree: read(t, "testdata/guest.dtb"),
		Events: []Event{PolicyEvent(digest), ContainerEvent("main", p.Containers[0].Root)},
	}
	sign(r)
	release := &Measurement{Version: Version, Kernel: sum("kernel"), CommandLine: "quiet"}
	return r, Expected{Measurement: release, Policy: p, PolicyDigest: digest, Nonce: "nonce", PlatformKeys: []Hex{r.PlatformKey}}
}

func TestAGenuineReportPassesThroughJSON(t *testing.T) {
	r, want := genuine(t)
	text, err := json.Marshal(r)
	require.NoError(t, err)
	parsed, err := Parse(text)
	require.NoError(t, err)
	require.NoError(t, parsed.Verify(want))

	_, err = Parse(bytes.Replace(text, []byte(`"version":1`), []byte(`"version":2`), 1))
	require.ErrorContains(t, err, "has version 2")
	_, err = Parse(text[:len(text)-1])
	require.ErrorContains(t, err, "the report is not valid")
}

func TestEachChangeIsNamedIfSignedAndOtherwiseBreaksTheSignature(t *testing.T) {
	inTree := func(old, new string) func(*Report) {
		return func(r *Report) { r.DeviceTree = bytes.Replace(r.DeviceTree, []byte(old), []byte(new), 1) }
	}
	for cause, change := range map[string]func(*Report){
		"the kernel has the digest":      func(r *Report) { r.Kernel = sum("other") },
		"the command line":               inTree("quiet", "debug"),
		"the device tree is not":         inTree("restricted-dma-pool", "restricted-dma-poo1"),
		"the nonce is":                   func(r *Report) { r.Nonce = "old" },
		"is a development key":           func(r *Report) { r.DevelopmentKey = true },
		"the policy differs":             func(r *Report) { r.Events[0] = PolicyEvent(policy.Digest{}) },
		"the guest is unrestricted":      func(r *Report) { r.Events[0] = Unrestricted },
		"recorded no policy":             func(r *Report) { r.Events = nil },
		`the image of container "main"`:  func(r *Report) { r.Events[1] = ContainerEvent("main", verity.Root{Blocks: 1}) },
		`"spy", which your policy lacks`: func(r *Report) { r.Events = append(r.Events, ContainerEvent("spy", verity.Root{})) },
	} {
		r, want := genuine(t)
		change(r)
		require.ErrorContains(t, r.Verify(want), "the signature does not match", cause)
		sign(r)
		require.ErrorContains(t, r.Verify(want), cause)
	}
}

func TestOnlyANamedKeyOrAnAllowedDevelopmentKeyPasses(t *testing.T) {
	r, want := genuine(t)
	want.PlatformKeys, want.AllowDevelopmentKey = nil, true
	require.ErrorContains(t, r.Verify(want), "is not among those of --platform-key")
	r.DevelopmentKey = true
	sign(r)
	require.NoError(t, r.Verify(want))
}

// The sizes of memory are the node's to choose, and so is padding. Nothing else may change unseen.
func TestNoChangedByteOfATreeGoesUnseen(t *testing.T) {
	tree := read(t, "testdata/guest.dtb")
	original, err := flatten(tree)
	require.NoError(t, err)
	for offset := range tree {
		changed := slices.Clone(tree)
		changed[offset] ^= 0x10
		if commandLine, err := checkTree(changed); err != nil || commandLine != "quiet" {
			continue
		}
		items, _ := flatten(changed)
		require.True(t, slices.EqualFunc(items, original, func(a, b item) bool {
			return a == b || a.node == "/memory@0/" && a.name == "reg"
		}), "byte %d", offset)
	}
	for length := range tree {
		_, err := checkTree(tree[:length])
		require.Error(t, err)
	}
}
