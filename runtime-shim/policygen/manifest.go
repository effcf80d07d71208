package policygen

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"sigs.k8s.io/yaml"

	"skerry.io/skerry/rootfs/policy"
)

// Manifest is a YAML file in which one object is a hafnium pod, or makes such pods.
type Manifest struct {
	documents [][]byte
	// index is that object's, and pod is the part of it that has the pod's metadata and spec.
	index       int
	object, pod map[string]any
}

// ReadManifest finds the pod in a Pod, or in the template of a Job, a Deployment or the like.
func ReadManifest(text []byte) (*Manifest, error) {
	m := &Manifest{}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	for i, document := range regexp.MustCompile(`(?m)^---[ \t]*(#.*)?\r?$\n?`).Split(string(text), -1) {
		m.documents = append(m.documents, []byte(document))
		var object map[string]any
		if err := yaml.UnmarshalStrict([]byte(document), &object); err != nil {
			return nil, fmt.Errorf("it is not the YAML of Kubernetes objects: %w", err)
		}
		if pod := findPod(object); pod != nil {
			if m.pod != nil {
				return nil, errors.New("it has more than one hafnium pod, and a policy is for one: put each in a file of its own")
			}
			m.index, m.object, m.pod = i, object, pod
		}
	}
	if m.pod == nil {
		return nil, errors.New("it has no pod with `runtimeClassName: hafnium`, and no other class enforces a policy: add that to the pod's spec")
	}
	return m, nil
}

func findPod(object map[string]any) map[string]any {
	spec, _ := object["spec"].(map[string]any)
	if spec["runtimeClassName"] == "hafnium" {
		return object
	}
	for _, field := range []string{"template", "jobTemplate"} {
		if inner, found := spec[field].(map[string]any); found {
			return findPod(inner)
		}
	}
	return nil
}

// Annotated returns the file with a policy in the pod's annotations. That object loses its comments.
func (m *Manifest) Annotated(text []byte) (_ []byte, err error) {
	at := m.pod
	for _, field := range []string{"metadata", "annotations"} {
		if _, found := at[field].(map[string]any); !found {
			at[field] = map[string]any{}
		}
		at = at[field].(map[string]any)
	}
	at[policy.Annotation] = string(text)
	m.documents[m.index], err = yaml.Marshal(m.object)
	return bytes.Join(m.documents, []byte("---\n")), err
}
