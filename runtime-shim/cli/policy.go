package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/runtime-shim/policygen"
)

// policyRequest holds the flags of `skerry policy`.
type policyRequest struct {
	file            string
	annotate        bool
	archives, allow []string
	// These describe a docker-style run.
	run            policygen.Container
	entrypoint     string
	volumes, tmpfs []string
}

func policyCommand() *cobra.Command {
	var r policyRequest
	command := &cobra.Command{
		Use:   "policy {--file POD.yaml | [flags] IMAGE [COMMAND...]}",
		Short: "Write the policy that lets a secure VM run one pod or command, and nothing else",
		Long: "Print the policy that lets a secure VM run one pod or command, and nothing else.\n" +
			"Give it to the run in the annotation " + policy.Annotation + ", and keep it for `skerry verify`.",
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringArrayVarP(&r.run.Env, "env", "e", nil, "NAME=VALUE, as for the run")
	flags.StringArrayVar(&r.run.NodeEnv, "node-env", nil, "a variable whose value the node may choose")
	flags.StringArrayVarP(&r.volumes, "volume", "v", nil, "[SOURCE:]PATH[:ro], a volume that the node can read and change")
	flags.StringArrayVar(&r.tmpfs, "tmpfs", nil, "PATH, a volume in the VM's memory")
	flags.StringVarP(&r.run.RunAs, "user", "u", "", "USER[:GROUP], as for the run")
	flags.StringVarP(&r.run.Cwd, "workdir", "w", "", "as for the run")
	flags.StringVar(&r.entrypoint, "entrypoint", "", "as for the run")
	flags.BoolVar(&r.run.ReadOnlyRoot, "read-only", false, "as for the run")
	flags.StringSliceVar(&r.run.AddCapabilities, "cap-add", nil, "as for the run")
	flags.StringSliceVar(&r.run.DropCapabilities, "cap-drop", nil, "as for the run")
	flags.StringVarP(&r.file, "file", "f", "", "the YAML of a pod or a workload, or - for the standard input")
	flags.BoolVar(&r.annotate, "annotate", false, "print that YAML with the policy in it")
	flags.StringArrayVar(&r.archives, "archive", nil, "an OCI or docker archive; other images are pulled")
	flags.StringSliceVar(&r.allow, "allow", nil, "what the node may have: logs, stdin, exec (default none)")
	for _, name := range strings.Fields("env node-env volume tmpfs user workdir entrypoint read-only cap-add cap-drop") {
		command.MarkFlagsMutuallyExclusive("file", name)
	}
	command.RunE = r.write
	return command
}

func (r *policyRequest) write(cmd *cobra.Command, args []string) (err error) {
	var (
		base       policy.Policy
		manifest   *policygen.Manifest
		containers []policygen.Container
	)
	if base.Allow, err = parseAllow(r.allow); err != nil {
		return err
	}
	switch {
	case (r.file == "") == (len(args) == 0):
		return errors.New("give either --file with a pod's YAML, or an image and its command")
	case r.file != "":
		if manifest, err = readWith(cmd, r.file, policygen.ReadManifest); err == nil {
			containers, base.Sysctls, err = manifest.Describe()
		}
	case r.annotate:
		return errors.New("--annotate needs --file; give a run its policy with --annotation " + policy.Annotation + "=POLICY")
	default:
		containers, err = r.describeRun(args)
	}
	if err != nil {
		return err
	}

	// The images' files must go after an interrupt too.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	images, err := policygen.OpenImages(ctx, r.archives)
	if err != nil {
		return err
	}
	written, err := policygen.Write(ctx, images, base, containers)
	if err = errors.Join(err, images.Close(), ctx.Err()); err != nil {
		return err
	}
	explainPolicy(cmd.ErrOrStderr(), written, containers)
	return r.print(cmd.OutOrStdout(), written, manifest)
}

func (r *policyRequest) print(out io.Writer, written *policy.Policy, manifest *policygen.Manifest) error {
	if !r.annotate {
		return printJSON(out, written)
	}
	var text bytes.Buffer
	if err := printJSON(&text, written); err != nil {
		return err
	}
	annotated, err := manifest.Annotated(text.Bytes())
	if err == nil {
		_, err = out.Write(annotated)
	}
	return err
}

func parseAllow(names []string) (allow policy.Allow, err error) {
	for _, name := range names {
		flag := map[string]*bool{"exec": &allow.Exec, "logs": &allow.Logs, "stdin": &allow.Stdin}[name]
		if flag == nil {
			return allow, fmt.Errorf("--allow has %q: give logs, stdin or exec", name)
		}
		*flag = true
	}
	return allow, nil
}

func (r *policyRequest) describeRun(args []string) ([]policygen.Container, error) {
	c := r.run
	c.Name, c.Image, c.Args = "main", args[0], args[1:]
	if r.entrypoint != "" {
		c.Entrypoint = []string{r.entrypoint}
	}
	for _, volume := range r.volumes {
		rest, readOnly := strings.CutSuffix(strings.TrimSuffix(volume, ":rw"), ":ro")
		c.Mounts = append(c.Mounts, policy.Mount{Path: rest[strings.LastIndex(rest, ":")+1:], From: policy.FromNode, ReadOnly: readOnly})
	}
	for i, tmpfs := range r.tmpfs {
		at, _, _ := strings.Cut(tmpfs, ":")
		c.Mounts = append(c.Mounts, policy.Mount{Path: at, From: policy.FromMemory, Volume: fmt.Sprint("tmpfs-", i)})
	}
	for _, variable := range c.Env {
		if !strings.Contains(variable, "=") {
			return nil, fmt.Errorf("--env %s has no value: write NAME=VALUE, or use --node-env", variable)
		}
	}
	return []policygen.Container{c}, nil
}

// explainPolicy says what a user might not expect, in either direction.
func explainPolicy(out io.Writer, written *policy.Policy, asked []policygen.Container) {
	if written.Allow.Exec {
		fmt.Fprintln(out, "With exec allowed, the node can read all that the containers have.")
	}
	if !written.Allow.Logs {
		fmt.Fprintln(out, "The containers' output is discarded; --allow logs gives it to the node.")
	}
	for _, c := range asked {
		for _, mount := range c.Mounts {
			if mount.From == policy.FromNode && !mount.ReadOnly && mount.Path != "/dev/termination-log" {
				fmt.Fprintf(out, "The node can read what %s writes to %s.\n", c.Name, mount.Path)
			}
		}
	}
}

// readWith parses a file, or the standard input for "-".
func readWith[Document any](cmd *cobra.Command, path string, parse func([]byte) (Document, error)) (document Document, err error) {
	var text []byte
	if path == "-" {
		text, err = io.ReadAll(cmd.InOrStdin())
	} else {
		text, err = os.ReadFile(path)
	}
	if err != nil {
		return document, err
	}
	if document, err = parse(text); err != nil {
		return document, fmt.Errorf("%s: %w", path, err)
	}
	return document, nil
}
