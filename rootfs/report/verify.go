package report

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"skerry.io/skerry/rootfs/policy"
)

// Expected is what a user knows without the node's help.
type Expected struct {
	Measurement *Measurement
	// Policy is nil to expect an unrestricted guest.
	Policy       *policy.Policy
	PolicyDigest policy.Digest
	Nonce        string
	// PlatformKeys are those of the machines that the user trusts. With none, only a development key can pass.
	PlatformKeys        []Hex
	AllowDevelopmentKey bool
}

// Verify returns every way in which a report differs from what is expected.
func (r *Report) Verify(want Expected) error {
	if !r.isSigned() {
		return errors.New("the signature does not match: the report was changed after the monitor had signed it")
	}
	problems := []error{r.checkKey(want), r.checkBoot(want.Measurement), r.checkEvents(want)}
	if r.Nonce != want.Nonce {
		problems = append(problems, fmt.Errorf("the nonce is %q, not %q: the report answers another request", r.Nonce, want.Nonce))
	}
	return errors.Join(problems...)
}

func (r *Report) checkKey(want Expected) error {
	if r.DevelopmentKey && !want.AllowDevelopmentKey {
		return errors.New("the platform key is a development key, which protects nothing: for a trial, give --allow-development-key")
	}
	if r.DevelopmentKey && len(want.PlatformKeys) == 0 {
		return nil
	}
	for _, key := range want.PlatformKeys {
		if bytes.Equal(key, r.PlatformKey) {
			return nil
		}
	}
	return fmt.Errorf("the platform key %x is not among those of --platform-key: get the machine's key from whoever provisioned it, never from a report", r.PlatformKey)
}

func (r *Report) checkBoot(want *Measurement) error {
	var problems []error
	if !bytes.Equal(r.Kernel, want.Kernel) {
		problems = append(problems, fmt.Errorf("the kernel has the digest %x, and the release's has %x", r.Kernel, want.Kernel))
	}
	if commandLine, err := checkTree(r.DeviceTree); err != nil {
		problems = append(problems, fmt.Errorf("the device tree is not a secure guest's: %w", err))
	} else if commandLine != want.CommandLine {
		problems = append(problems, fmt.Errorf("the command line, which names the guest's own root, is %q, and the release's is %q", commandLine, want.CommandLine))
	}
	return errors.Join(problems...)
}

func (r *Report) checkEvents(want Expected) error {
	if len(r.Events) == 0 {
		return errors.New("the guest has recorded no policy")
	}
	switch isUnrestricted := r.Events[0] == Unrestricted; {
	case want.Policy == nil && isUnrestricted:
		return nil
	case want.Policy == nil:
		return errors.New("the guest enforces a policy: give that with --policy")
	case isUnrestricted:
		return fmt.Errorf("the guest is unrestricted, so the node chooses what runs: put the policy in the annotation %s", policy.Annotation)
	}
	var problems []error
	if expected := PolicyEvent(want.PolicyDigest); r.Events[0] != expected {
		problems = append(problems, fmt.Errorf("the policy differs: the guest has %q, and yours is %q", r.Events[0], expected))
	}
	for _, event := range r.Events[1:] {
		name, root, _ := strings.Cut(strings.TrimPrefix(string(event), "container "), " ")
		if c := want.Policy.Container(name); c == nil {
			problems = append(problems, fmt.Errorf("the guest has run the container %q, which your policy lacks", name))
		} else if event != ContainerEvent(c.Name, c.Root) {
			problems = append(problems, fmt.Errorf("the image of container %q has the root %q, and your policy names %q", name, root, c.Root))
		}
	}
	return errors.Join(problems...)
}
