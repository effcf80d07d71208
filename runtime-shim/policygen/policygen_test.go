package policygen

import (
	"archive/tar"
	"bytes"
	"os"
	"strings"
	"testing"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/rootfs/verity"
	"skerry.io/skerry/runtime-shim/rootimage"
)

const job = `# A comment that stays
kind: Service
---
kind: Job
spec:
  template:
    spec:
      runtimeClassName: hafnium
      automountServiceAccountToken: false
      securityContext: {fsGroup: 7}
      volumes: [{name: scratch, emptyDir: {medium: Memory}}, {name: input, hostPath: {path: /data}}]
      containers:
        - name: solver
          image: skerry.local/solver:1
          args: [--size, $(SIZE), $$(SIZE)]
          env: [{name: SIZE, value: "9"}, {name: RANK, valueFrom: {}}]
          securityContext: {capabilities: {drop: [ALL], add: [IPC_LOCK]}}
          livenessProbe: {exec: {command: [check]}}
          volumeMounts: [{name: scratch, mountPath: /scratch/}, {name: input, mountPath: /input, readOnly: true}]
`

func write(t *testing.T, text string) (*policy.Policy, error) {
	manifest, err := ReadManifest([]byte(text))
	if err != nil {
		return nil, err
	}
	containers, _, err := manifest.Describe()
	if err != nil {
		return nil, err
	}
	var layer bytes.Buffer
	archive, tree := tar.NewWriter(&layer), rootimage.NewTree()
	require.NoError(t, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "var/in", Linkname: "../input"}))
	require.NoError(t, archive.Close())
	spool, err := os.CreateTemp(t.TempDir(), "")
	require.NoError(t, err)
	defer spool.Close()
	require.NoError(t, tree.AddArchive(&layer, spool))
	images := &Images{read: map[string]*image{"skerry.local/solver:1": {
		ImageConfig: oci.ImageConfig{User: "sim", Entrypoint: []string{"solve"}, Cmd: []string{"--help"}, Env: []string{"PATH=/bin", "SIZE=1"}},
		root:        verity.Root{Blocks: 1}, tree: tree, passwd: []byte("sim:x:1000:100::/:/bin/sh\n"), group: []byte("hpc:x:200:sim\n"),
	}}}
	return Write(t.Context(), images, policy.Policy{}, containers)
}

func TestAPolicyForeseesWhatTheKubeletWillAsk(t *testing.T) {
	fromNode := func(path string) policy.Mount { return policy.Mount{Path: path, From: policy.FromNode} }
	for _, text := range []string{job, "\ufeff" + strings.ReplaceAll(job, "\n", "\r\n")} {
		written, err := write(t, text)
		require.NoError(t, err)
		require.Equal(t, []policy.Container{{
			Name: "solver", Image: "skerry.local/solver:1", Root: verity.Root{Blocks: 1}, Cwd: "/",
			Args: []string{"solve", "--size", "9", "$(SIZE)"}, Env: []string{"PATH=/bin", "SIZE=9"}, NodeEnv: []string{"HOSTNAME", "RANK"},
			User: policy.User{UID: 1000, GID: 100, Groups: []uint32{7, 100, 200}}, Capabilities: []string{"CAP_IPC_LOCK"},
			Commands: [][]string{{"check"}}, Signals: []uint32{15},
			Mounts: []policy.Mount{
				fromNode("/dev/termination-log"), fromNode("/etc/hostname"), fromNode("/etc/hosts"), fromNode("/etc/resolv.conf"),
				{Path: "/input", From: policy.FromNode, ReadOnly: true}, {Path: "/scratch", From: policy.FromMemory, Volume: "scratch"},
			},
		}}, written.Containers)
	}
}

func TestWhatNoPolicyCanFixIsRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"hafnium", "palacios", "no pod with `runtimeClassName: hafnium`"},
		{"kind: Service", "spec: {runtimeClassName: hafnium}", "more than one hafnium pod"},
		{"kind: Job", "kind: [", "not the YAML"},
		{"--size", "$(RANK)", "would let the node choose"},
		{"env: [", "envFrom: [", "envFrom"},
		{"{capabilities:", "{privileged: true, capabilities:", "privileged"},
		{"/scratch/", "/var/in/scratch", `lies in the node's volume "/input"`},
		{"[IPC_LOCK]", "[ALL]", "adds ALL"},
		{"{fsGroup: 7}", "{fsGroup: many}", "spec is not valid"},
	} {
		_, err := write(t, strings.Replace(job, c[0], c[1], 1))
		require.ErrorContains(t, err, c[2])
	}
}

func TestAnnotatingKeepsTheOtherObjects(t *testing.T) {
	manifest, err := ReadManifest([]byte(job))
	require.NoError(t, err)
	annotated, err := manifest.Annotated([]byte("POLICY"))
	require.NoError(t, err)
	require.Contains(t, string(annotated), "# A comment that stays\nkind: Service\n---\n")
	require.Contains(t, string(annotated), "  template:\n    metadata:\n      annotations:\n        skerry.io/policy: POLICY\n")
}
