package cli

import (
	"crypto/ed25519"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/rootfs/report"
)

// verifyRequest holds the flags of `skerry verify`.
type verifyRequest struct {
	report.Expected
	measurement, policy string
	platformKeys        []string
}

func verifyCommand() *cobra.Command {
	var r verifyRequest
	command := &cobra.Command{
		Use:   "verify REPORT",
		Short: "Check a secure VM's report, and print the key that it vouches for",
		Long:  "Check a secure VM's report, and print the key that it vouches for. Run this on a machine that you trust.\nREPORT may be - for the standard input.",
		Args:  cobra.ExactArgs(1),
		RunE:  r.verify,
	}
	flags := command.Flags()
	flags.StringVar(&r.measurement, "measurement", "", "the release's measurement.json, not taken from the node")
	flags.StringVar(&r.policy, "policy", "", "the policy that the VM must enforce")
	flags.Bool("unrestricted", false, "expect a VM with no policy, in which the node chooses what runs")
	flags.StringVar(&r.Nonce, "nonce", "", "the nonce that you gave the container")
	flags.StringArrayVar(&r.platformKeys, "platform-key", nil, "the public key of a machine that you trust, in hexadecimal")
	flags.BoolVar(&r.AllowDevelopmentKey, "allow-development-key", false, "accept an emulator's key, which protects nothing")
	command.MarkFlagsOneRequired("policy", "unrestricted")
	command.MarkFlagsMutuallyExclusive("policy", "unrestricted")
	return command
}

func (r *verifyRequest) verify(cmd *cobra.Command, args []string) error {
	if err := r.readExpected(cmd); err != nil {
		return err
	}
	signed, err := readWith(cmd, args[0], report.Parse)
	if err != nil {
		return err
	}
	if err := signed.Verify(r.Expected); err != nil {
		return errors.New("the report is refused:\n" + printable([]byte(err.Error())))
	}
	verdict := "under your policy"
	if r.Policy == nil {
		verdict = "that is unrestricted, so the node can read it"
	}
	if signed.DevelopmentKey {
		verdict += ", signed with a development key"
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "The report is from container %q of a secure VM %s.\n", signed.Container, verdict)
	_, err = fmt.Fprintln(cmd.OutOrStdout(), signed.Key)
	return err
}

func (r *verifyRequest) readExpected(cmd *cobra.Command) (err error) {
	if r.measurement == "" || r.Nonce == "" {
		return errors.New("give the release's measurement.json with --measurement, and the nonce that you chose with --nonce")
	}
	for _, digits := range r.platformKeys {
		var key report.Hex
		if key.UnmarshalText([]byte(digits)) != nil || len(key) != ed25519.PublicKeySize {
			return fmt.Errorf("--platform-key is %q: give the 64 hexadecimal digits of an Ed25519 public key", digits)
		}
		r.PlatformKeys = append(r.PlatformKeys, key)
	}
	if r.Measurement, err = readWith(cmd, r.measurement, report.ParseMeasurement); err != nil {
		return err
	}
	// An empty --policy, as from an unset variable, must not pass for --unrestricted.
	if unrestricted, _ := cmd.Flags().GetBool("unrestricted"); unrestricted {
		return nil
	}
	r.Policy, err = readWith(cmd, r.policy, func(text []byte) (parsed *policy.Policy, err error) {
		parsed, r.PolicyDigest, err = policy.Parse(text)
		return parsed, err
	})
	return err
}
