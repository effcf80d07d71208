package admission

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/sysview"
	"skerry.io/skerry/runtime-shim/xemem"
	"skerry.io/skerry/runtime-shim/xemem/xememtest"
)

func naming(group string) map[string]string { return map[string]string{xemem.GroupKey: group} }

// forged is what a pod's container has if containerd passes on all of the pod's annotations.
func forged() map[string]string {
	return map[string]string{
		"io.kubernetes.cri.container-type":    "container",
		"io.kubernetes.cri.sandbox-namespace": "other",
		"io.kubernetes.cri.sandbox-id":        "sandbox-u2",
		xemem.GroupKey:                        "outside",
	}
}

func TestAPodsGroupComesFromContainerdAlone(t *testing.T) {
	longest, uid := strings.Repeat("n", 63), strings.Repeat("u", 36)
	socket := xememtest.ServeCRI(t,
		xememtest.Pod{Container: "c1", Namespace: "lab", Name: "heat", UID: "u1"},
		xememtest.Pod{Container: "c2", Namespace: "lab", Name: "heat", UID: "u2"},
		xememtest.Pod{Container: "c3", Namespace: "lab", Name: "a", UID: "u3", Labels: naming("heat")},
		xememtest.Pod{Container: "c4", Namespace: "lab", Name: "b", UID: "u4", Labels: naming("heat")},
		xememtest.Pod{Container: "c5", Namespace: "other", Name: "a", UID: "u5", Labels: naming("heat")},
		xememtest.Pod{Container: "c6", Namespace: longest, Name: strings.Repeat("n", 253), UID: uid},
		xememtest.Pod{Container: "unnamed", Namespace: "lab", UID: "u7", Labels: naming("")},
		xememtest.Pod{Container: "homeless", UID: "u8", Labels: naming("heat")})
	for id, want := range map[string]string{
		"c1": "pod:lab/heat/u1", "c2": "pod:lab/heat/u2",
		"c3": "label:lab/heat", "c4": "label:lab/heat", "c5": "label:other/heat",
		"c6": "pod:" + longest + "/" + longest + "/" + uid,
	} {
		group, err := Group(t.Context(), specs.State{ID: id, Annotations: forged()}, socket)
		require.NoError(t, err)
		require.Equal(t, want, group)
		require.Less(t, len(group), abi.XememGroupSize)
	}
	for id, want := range map[string]string{
		"unknown": "not part of a pod", "unn": "not part of a pod",
		"unnamed": `label skerry.io/xemem-group is ""`, "homeless": "knows no namespace",
	} {
		_, err := Group(t.Context(), specs.State{ID: id, Annotations: forged()}, socket)
		require.ErrorContains(t, err, want, id)
	}
	_, err := Group(t.Context(), specs.State{ID: "c1", Annotations: forged()}, socket+".missing")
	require.ErrorContains(t, err, "containerd must serve CRI")
}

func TestGroupsOutsideKubernetes(t *testing.T) {
	group := func(annotations map[string]string) (string, error) {
		return Group(t.Context(), specs.State{ID: "0123456789abcdef", Pid: 77, Annotations: annotations}, filepath.Join(t.TempDir(), "none"))
	}
	alone, err := group(nil)
	require.NoError(t, err)
	require.Equal(t, "container:0123456789ab/77", alone)
	for _, name := range []string{"a", "Heat_2.x-y", strings.Repeat("n", 63)} {
		named, err := group(naming(name))
		require.NoError(t, err)
		require.Equal(t, "annotation:"+name, named)
	}
	for _, name := range []string{"", "-a", "a.", "a b", "label:lab/heat", "a\n", "a\x00b", "é", strings.Repeat("n", 64)} {
		_, err := group(naming(name))
		require.ErrorContains(t, err, "not a group's name: use 1 to 63", name)
	}
}

func newBundle(t *testing.T, annotations map[string]string) *bundle.Bundle {
	b := &bundle.Bundle{Dir: t.TempDir(), Spec: specs.Spec{
		Annotations: annotations,
		Process:     &specs.Process{Args: []string{"job"}, User: specs.User{UID: 1000}},
		Mounts:      []specs.Mount{{Destination: "/dev", Type: "tmpfs"}, {Destination: "/sys", Type: "sysfs"}},
		Linux:       &specs.Linux{},
	}}
	require.NoError(t, b.Save())
	return b
}

// injected returns what runc would read.
func injected(t *testing.T, b *bundle.Bundle, root string) specs.Spec {
	t.Helper()
	require.NoError(t, Inject(b, root))
	saved, err := bundle.Load(b.Dir)
	require.NoError(t, err)
	return saved.Spec
}

func nodeRoot(t *testing.T) string {
	root := t.TempDir()
	xememtest.InstallSpec(t, "../../..", root)
	require.NoError(t, os.WriteFile(filepath.Join(root, "etc/cdi/other-vendor.json"), []byte("{broken"), 0o644))
	return root
}

func TestTheAnnotationBringsDeviceLibraryAndHookOnce(t *testing.T) {
	root, b := nodeRoot(t), newBundle(t, naming("heat"))
	require.NoError(t, b.EnterEnclave(os.DevNull, sysview.Machine{}))
	kittens := append([]specs.Mount{}, b.Spec.Mounts...)
	spec := injected(t, b, root)

	require.Len(t, spec.Linux.Devices, 1)
	device := spec.Linux.Devices[0]
	require.Equal(t, xemem.DevicePath, device.Path)
	require.EqualValues(t, 0o666, *device.FileMode)
	require.Equal(t, []specs.LinuxDeviceCgroup{{Allow: true, Type: "c", Major: &device.Major, Minor: &device.Minor, Access: "rw"}}, spec.Linux.Resources.Devices)

	require.Subset(t, spec.Mounts, kittens)
	require.Equal(t, kittens[:2], spec.Mounts[:2], "the shim's mounts lie within these")
	var libraries []string
	for _, mount := range spec.Mounts {
		if mount.Source == xemem.LibraryPath {
			require.Subset(t, mount.Options, []string{"bind", "ro"})
			libraries = append(libraries, mount.Destination)
		}
	}
	require.ElementsMatch(t, []string{"/usr/lib/libxpmem.so.0", "/usr/lib64/libxpmem.so.0"}, libraries)
	require.Len(t, spec.Hooks.CreateRuntime, 1)
	require.Equal(t, []string{"skerry", "xemem", "admit"}, spec.Hooks.CreateRuntime[0].Args)

	require.Equal(t, spec, injected(t, b, root), "the container had the device already")
}

func TestOthersGetNothing(t *testing.T) {
	for _, annotations := range []map[string]string{forged(), {"note": xemem.GroupKey}} {
		require.Equal(t, newBundle(t, annotations).Spec, injected(t, newBundle(t, annotations), nodeRoot(t)))
	}
}

func TestInjectionSaysWhatIsWrong(t *testing.T) {
	root := nodeRoot(t)
	require.ErrorContains(t, Inject(newBundle(t, naming("a/b")), root), "not a group's name")
	require.ErrorContains(t, Inject(newBundle(t, naming("heat")), t.TempDir()), "install skerry-xemem.json")

	path, err := FindSpec(root)
	require.NoError(t, err)
	spec, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(spec), os.DevNull, filepath.Join(root, "missing"), 1)), 0o644))
	require.ErrorContains(t, Inject(newBundle(t, naming("heat")), root), "load "+xemem.ModulePath)
}
