// Package policy is the document that fixes what a secure guest runs. docs/hafnium.md describes its fields.
package policy

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"skerry.io/skerry/rootfs/verity"
)

// Version is that of the format. It also stands for the way in which an image becomes a root.
const Version = 1

// Annotation holds the policy of a pod, or of a docker-style run.
const Annotation = "skerry.io/policy"

// Policy allows only what it names.
type Policy struct {
	Version    int               `json:"version"`
	Allow      Allow             `json:"allow"`
	Sysctls    map[string]string `json:"sysctls,omitempty"`
	Containers []Container       `json:"containers"`
}

// Allow opens ways for the node to look in.
type Allow struct {
	// Exec is for any command, and for port-forward. It gives away all that the containers have.
	Exec  bool `json:"exec"`
	Logs  bool `json:"logs"`
	Stdin bool `json:"stdin"`
}

// Container is one that the node may start, any number of times.
type Container struct {
	Name string `json:"name"`
	// Image is a note for people. Root is what counts.
	Image           string      `json:"image,omitempty"`
	Root            verity.Root `json:"root"`
	ReadOnlyRoot    bool        `json:"readOnlyRoot,omitempty"`
	Args            []string    `json:"args"`
	Cwd             string      `json:"cwd"`
	User            User        `json:"user"`
	Capabilities    []string    `json:"capabilities"`
	NoNewPrivileges bool        `json:"noNewPrivileges,omitempty"`
	Env             []string    `json:"env"`
	// NodeEnv names the variables whose values the node chooses.
	NodeEnv []string `json:"nodeEnv,omitempty"`
	Mounts  []Mount  `json:"mounts,omitempty"`
	// Commands may be run beside it without Allow.Exec, as probes and lifecycle hooks are.
	Commands [][]string `json:"commands,omitempty"`
	// Signals may be sent to it, besides SIGKILL.
	Signals []uint32 `json:"signals,omitempty"`
}

// User is whom a container's processes run as.
type User struct {
	UID    uint32   `json:"uid"`
	GID    uint32   `json:"gid"`
	Groups []uint32 `json:"groups,omitempty"`
}

// Where the files of a Mount are.
const (
	// FromNode is a volume that the node can read and change, or leave out.
	FromNode = "node"
	// FromMemory is a volume in the guest, which the containers that name it share.
	FromMemory = "memory"
	// FromImage leaves the path to the root, whatever the node would mount there.
	FromImage = "image"
)

// Mount is a path in a container.
type Mount struct {
	Path     string `json:"path"`
	From     string `json:"from"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	// Volume and SubPath are for FromMemory.
	Volume  string `json:"volume,omitempty"`
	SubPath string `json:"subPath,omitempty"`
}

// Digest identifies a policy's text, but for the white space between its tokens.
type Digest [sha256.Size]byte

// Parse reads and checks a policy.
func Parse(text []byte) (*Policy, Digest, error) {
	p, digest, err := parse(bytes.TrimPrefix(text, []byte("\ufeff")))
	if err != nil {
		return nil, digest, fmt.Errorf("the policy is not valid: %w", err)
	}
	return p, digest, nil
}

func parse(text []byte) (p *Policy, digest Digest, err error) {
	var compact bytes.Buffer
	var head struct{ Version int }
	if err := json.Compact(&compact, text); err != nil {
		return nil, digest, fmt.Errorf("%w: give the JSON that `skerry policy` prints, in UTF-8", err)
	}
	if json.Unmarshal(text, &head) != nil || head.Version != Version {
		return nil, digest, fmt.Errorf("it does not have version %d: write it with this release's `skerry policy`", Version)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&p); err != nil {
		return nil, digest, fmt.Errorf("%w: correct it, or write it again with `skerry policy`", err)
	}
	return p, sha256.Sum256(compact.Bytes()), p.Check()
}

// Container finds one by name. A docker-style run has no name, and is the policy's only container.
func (p *Policy) Container(name string) *Container {
	if name == "" && len(p.Containers) == 1 {
		return &p.Containers[0]
	}
	if index := slices.IndexFunc(p.Containers, func(c Container) bool { return c.Name == name }); index >= 0 {
		return &p.Containers[index]
	}
	return nil
}
