package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/pool/pooltest"
	"skerry.io/skerry/runtime-shim/xemem"
	"skerry.io/skerry/runtime-shim/xemem/xememtest"
)

type fakeXemem struct {
	state    xemem.State
	admitted []string
}

func (f *fakeXemem) Admit(pid int, container, group string) error {
	f.admitted = append(f.admitted, fmt.Sprint(pid, " ", container, " ", group))
	return nil
}

func (f *fakeXemem) State() (xemem.State, error) { return f.state, nil }

func (*fakeXemem) Close() error { return nil }

func (f *fakeXemem) node(t *testing.T) Node {
	node := nodeWith(pooltest.New(1, 1, 1))
	node.Root, node.OpenXemem = t.TempDir(), func() (xemem.Device, error) { return f, nil }
	return node
}

func holderOf(container, group string, pid, enclave uint64) abi.XememHolder {
	h := abi.XememHolder{Pid: pid, Enclave: enclave}
	copy(h.Container[:], container)
	copy(h.Group[:], group)
	return h
}

func TestListing(t *testing.T) {
	solver := strings.Repeat("5a", 32)
	state := xemem.State{
		Segments: []abi.XememSegment{
			{ID: 7, Size: 4096, Mode: 0o600, Owner: holderOf("other", "label:lab/b", 30, 0)},
			{ID: 1<<62 + 1, Size: 64 << 20, Mode: 0o666, Owner: holderOf(solver, "label:lab/a", 10, 3)},
			{ID: 7, Size: 8192, Mode: 0o644, Owner: holderOf("viewer", "label:lab/a", 20, 0)},
		},
		Attachments: []abi.XememAttachment{
			{Segment: 1<<62 + 1, Offset: 4096, Size: 2 << 20, Resident: 8192, Access: abi.XpmemReadOnly, Holder: holderOf("viewer", "label:lab/a", 20, 0)},
			{Segment: 7, Size: 8192, Resident: 8192, Access: abi.XpmemReadWrite, Holder: holderOf(solver, "label:lab/a", 10, 3)},
			{Segment: 99, Holder: holderOf("of a newer segment", "label:lab/a", 40, 0)},
		},
		Pins: []abi.XememPins{{Bytes: 4096, Limit: 1 << 30}, {Bytes: 8192, Limit: 1 << 30}},
	}
	copy(state.Segments[1].Name[:], "field")
	copy(state.Segments[2].Name[:], "\x1b[2J\t\n\xff")
	copy(state.Pins[1].Container[:], "viewer")
	node := (&fakeXemem{state: state}).node(t)

	out, err := run(node, "xemem ls")
	require.NoError(t, err)
	require.Equal(t, `SEGMENT              NAME                 SIZE   MODE  OWNER         PID  PLACE      ATTACHMENTS  GROUP
7                    \x1b[2J\x09\x0a\xff  8KiB   0644  viewer        20   node       1            label:lab/a
4611686018427387905  field                64MiB  0666  5a5a5a5a5a5a  10   enclave 3  1            label:lab/a
7                    -                    4KiB   0600  other         30   node       0            label:lab/b

SEGMENT              NAME                 ATTACHED BY   PID  PLACE      OFFSET  SIZE  RESIDENT  ACCESS
7                    \x1b[2J\x09\x0a\xff  5a5a5a5a5a5a  10   enclave 3  0x0     8KiB  8KiB      read-write
4611686018427387905  field                viewer        20   node       0x1000  2MiB  8KiB      read-only

CONTAINER  PINNED  LIMIT
viewer     8KiB    1GiB
-          4KiB    1GiB
total      12KiB
`, out)

	out, err = run(node, "xemem ls --json")
	require.NoError(t, err)
	require.JSONEq(t, strings.ReplaceAll(`{"segments": [
		{"id": "7", "name": "\\x1b[2J\\x09\\x0a\\xff", "sizeBytes": 8192, "mode": "0644", "group": "label:lab/a",
		 "owner": {"container": "viewer", "pid": 20, "enclave": 0}, "attachments": [
			{"holder": {"container": "SOLVER", "pid": 10, "enclave": 3}, "offset": 0, "sizeBytes": 8192, "residentBytes": 8192, "writable": true}]},
		{"id": "4611686018427387905", "name": "field", "sizeBytes": 67108864, "mode": "0666", "group": "label:lab/a",
		 "owner": {"container": "SOLVER", "pid": 10, "enclave": 3}, "attachments": [
			{"holder": {"container": "viewer", "pid": 20, "enclave": 0}, "offset": 4096, "sizeBytes": 2097152, "residentBytes": 8192, "writable": false}]},
		{"id": "7", "name": "", "sizeBytes": 4096, "mode": "0600", "group": "label:lab/b",
		 "owner": {"container": "other", "pid": 30, "enclave": 0}, "attachments": []}],
		"pins": [{"container": "viewer", "bytes": 8192, "limitBytes": 1073741824}, {"container": "", "bytes": 4096, "limitBytes": 1073741824}],
		"pinnedBytes": 12288}`, "SOLVER", solver), out)
}

func TestListingOfAnIdleNode(t *testing.T) {
	node := (&fakeXemem{}).node(t)
	out, err := run(node, "xemem ls --json")
	require.NoError(t, err)
	require.JSONEq(t, `{"segments": [], "pins": [], "pinnedBytes": 0}`, out)
	out, err = run(node, "xemem ls")
	require.NoError(t, err)
	require.Equal(t, "No segment is exported.\n", out)
	_, err = run(node, "xemem list")
	require.ErrorContains(t, err, `unknown command "list"`)
}

func TestTheHookAdmitsOnlyWhatItCanPlace(t *testing.T) {
	device := &fakeXemem{}
	socket := xememtest.ServeCRI(t, xememtest.Pod{Container: "c1", Namespace: "lab", Name: "heat", UID: "u1"})
	admit := func(state string) error {
		command := Command(device.node(t))
		command.SetIn(strings.NewReader(state))
		command.SetArgs([]string{"xemem", "admit", "--cri-socket", socket})
		return command.Execute()
	}
	const inPod = `"annotations": {"io.kubernetes.cri.container-type": "container"}`
	require.NoError(t, admit(`{"id": "c1", "pid": 5, `+inPod+`}`))
	require.NoError(t, admit(`{"id": "c2", "pid": 6, "annotations": {"skerry.io/xemem-group": "heat"}}`))
	require.ErrorContains(t, admit(`{"id": "c3", "pid": 7, `+inPod+`}`), "not part of a pod")
	require.ErrorContains(t, admit(`{"id": "c4", "pid": 8, "annotations": {"skerry.io/xemem-group": "a b"}}`), "not a group's name")
	for _, state := range []string{"", "{", `{"id": "c5"}`, `{"pid": 9}`} {
		require.ErrorContains(t, admit(state), "run this as a createRuntime hook")
	}
	require.Equal(t, []string{"5 c1 pod:lab/heat/u1", "6 c2 annotation:heat"}, device.admitted)
}

func TestInjectReportsFailureInRuncsLog(t *testing.T) {
	node, dir := (&fakeXemem{}).node(t), t.TempDir()
	config, log := filepath.Join(dir, "config.json"), filepath.Join(dir, "log.json")
	require.NoError(t, os.WriteFile(config, []byte(`{"process": {}, "linux": {}, "annotations": {"skerry.io/xemem-group": "heat"}}`), 0o600))
	line := "xemem inject --bundle " + dir + " --log " + log

	_, failure := run(node, line)
	require.ErrorContains(t, failure, "no CDI specification")
	logged, err := os.ReadFile(log)
	require.NoError(t, err)
	var entry struct{ Level, Msg string }
	require.NoError(t, json.Unmarshal(logged, &entry))
	require.Equal(t, "error", entry.Level)
	require.Equal(t, failure.Error(), entry.Msg)

	xememtest.InstallSpec(t, "../..", node.Root)
	_, err = run(node, line)
	require.NoError(t, err)
	edited, err := os.ReadFile(config)
	require.NoError(t, err)
	require.Contains(t, string(edited), xemem.DevicePath)
}

func TestCheckFindsEachPartOfXemem(t *testing.T) {
	node := (&fakeXemem{}).node(t)
	expect := func(pattern string) {
		t.Helper()
		// The other checks fail on this node.
		out, _ := run(node, "check")
		require.Regexp(t, pattern, out)
	}
	expect(`warn +xemem .*libxpmem.so.0.*\nwarn +runc wrapper .*--device skerry.io/xemem=all`)
	for _, path := range []string{xemem.LibraryPath, wrappedRunc} {
		require.NoError(t, os.MkdirAll(filepath.Join(node.Root, filepath.Dir(path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(node.Root, path), nil, 0o755))
	}
	expect(`warn +xemem .*install skerry-xemem.json`)
	xememtest.InstallSpec(t, "../..", node.Root)
	expect(`ok +xemem .*\nok +runc wrapper`)
}
