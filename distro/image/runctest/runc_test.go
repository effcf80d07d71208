// Package runctest tests ../runc.c. Go refuses a package with C files beside it.
package runctest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyCreatingAnAnnotatedContainerCallsSkerry(t *testing.T) {
	root := t.TempDir()
	const annotated = `"annotations": {"skerry.io/xemem-group": "heat"}}`
	for name, content := range map[string]string{
		"usr/lib/skerry/runc": "#!/bin/sh\necho runc \"$@\"",
		"usr/bin/skerry":      "#!/bin/sh\necho skerry \"$@\"\n[ \"$4\" != refused ]",
		"config.json":         "{" + annotated,
		"shares/config.json":  "{" + strings.Repeat(" \n", 1<<18) + annotated,
		"refused/config.json": "{" + annotated,
		"plain/config.json":   `{"process": {"env": ["KEY=skerry.io/xemem-group"]}}`,
	} {
		require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o755))
	}
	wrapper := filepath.Join(root, "wrapper")
	out, err := exec.Command("gcc", "-Os", "-Wall", "-Wextra", "-Werror", `-DROOT="`+root+`"`, "-o", wrapper, "../runc.c").CombinedOutput()
	require.NoError(t, err, string(out))
	run := func(line string) (string, error) {
		command := exec.Command(wrapper, strings.Fields(line)...)
		command.Dir = root
		out, err := command.CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}

	const asContainerd = "--root /run/k8s.io --log log.json --log-format json --systemd-cgroup "
	for line, injection := range map[string]string{
		asContainerd + "create --bundle shares --pid-file init.pid id": "--bundle shares --log log.json",
		"--log-format=json --log=l run --bundle=shares id":             "--bundle shares --log l",
		"create -b shares id": "--bundle shares --log ",
		"create id":           "--bundle . --log ",
		asContainerd + "create --bundle plain id": "",
		"create --bundle missing id":              "",
		asContainerd + "start create":             "",
		"--root create state id":                  "",
		"--root":                                  "",
		"":                                        "",
	} {
		want := strings.TrimSpace("runc " + line)
		if injection != "" {
			want = "skerry xemem inject " + injection + "\n" + want
		}
		out, err := run(line)
		require.NoError(t, err, line)
		require.Equal(t, want, out)
	}

	refusal, err := run("create --bundle refused id")
	require.Error(t, err)
	require.NotContains(t, refusal, "runc")
}
