//go:build e2e && full

package secure

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

const other h.Image = "busybox"

func TestThePolicyFixesWhatRuns(t *testing.T) {
	allowed := h.Program("sh", "-c", `echo "$GREETING"; cat /input/text`)
	const flags = "--env GREETING=hello --volume /tmp/input:/input:ro"
	policy := policyFor(t, allowed, "--allow logs "+flags)
	n := node(t)
	n.Sh(`mkdir -p /tmp/input; echo world >/tmp/input/text`)
	h.Equal(t, "output", n.Output(h.Hafnium, under(policy, allowed.With(flags))), "hello\nworld\n")

	for what, c := range map[string]h.Container{
		"the image":   h.Container{Image: other, Command: allowed.Command}.With(flags),
		"the command": h.Program("sh", "-c", "echo mine").With(flags),
		"LD_PRELOAD":  allowed.With(flags).With("--env LD_PRELOAD=/input/text"),
		"a mount at":  allowed.With(flags).With("--volume /tmp/input:/bin"),
	} {
		r := n.Run(h.Hafnium, under(policy, c))
		h.Refused(t, r, "the policy does not allow", what)
		h.Equal(t, "output", r.Stdout, "")
	}
}

func TestThePolicyWithholdsExecAndLogsWithoutStallingTheProgram(t *testing.T) {
	c := h.Program("sh", "-ec", `probe flood 200000; probe flood 200000 >&2; touch /marks/printed; exec probe signals`)
	const volume = "--volume /tmp/marks:/marks"
	n := node(t)
	n.Sh(`rm -rf /tmp/marks; mkdir /tmp/marks`)
	running := n.Start(h.Hafnium, under(policyFor(t, c, volume), c.With(volume)))
	n.Sh(`until [ -e /tmp/marks/printed ]; do usleep 200000; done`)

	h.Refused(t, n.Exec("nerdctl", "exec", running.Name, "env").Wait(), "the policy does not allow exec")
	h.Refused(t, n.Exec("nerdctl", "kill", "--signal", "USR1", running.Name).Wait(), "the policy does not allow signal")
	h.Equal(t, "result", n.Stop(running, "TERM"), h.Result{Code: 7})
}

func TestOneChangedBlockFailsItsRead(t *testing.T) {
	// Nothing else reads the module, whose description is easy to find.
	c := h.Program("sh", "-c", `cat /bin/probe >/dev/null && echo others && cat /misdeed.ko >/dev/null`)
	c = under(policyFor(t, c, "--allow logs"), c)
	n := node(t)
	h.Equal(t, "output", n.Output(h.Hafnium, c), "others\n")

	n.Undo(`rm -r /var/lib/skerry/roots`)
	n.Sh(`for image in /var/lib/skerry/roots/*/root.img; do
			for offset in $(strings -t d "$image" | awk '/description=Bad input for Skerry/ { print $1 }'); do
				printf D | dd of="$image" bs=1 seek="$offset" conv=notrunc 2>/dev/null
			done
		done`)
	r := n.Run(h.Hafnium, c)
	h.Equal(t, "output", r.Stdout, "others\n")
	h.Refused(t, r, "Input/output error")
}
