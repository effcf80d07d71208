//go:build e2e && full

package pods

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// publishVolumes makes what the volumes hold, and returns them. Every object has this name.
func publishVolumes(n *h.Node, name string) []h.Object {
	n.Sh(`rm -rf /tmp/volumes; mkdir -p /tmp/volumes/host/part /tmp/volumes/claim; cd /tmp/volumes
		echo from the node >host/part/value; echo a single file >file`)
	object := h.Object{"apiVersion": "v1", "metadata": h.Object{"name": name}}
	storage := h.Object{"accessModes": []string{"ReadWriteOnce"}, "storageClassName": ""}
	size := h.Object{"storage": "1Mi"}
	n.Apply(h.Object{"apiVersion": "v1", "kind": "List", "items": []h.Object{
		object.With(h.Object{"kind": "ConfigMap", "data": h.Object{"value": "a setting\n"}}),
		object.With(h.Object{"kind": "Secret", "stringData": h.Object{"value": "a secret\n"}}),
		object.With(h.Object{"kind": "PersistentVolume", "spec": storage.With(h.Object{"capacity": size, "hostPath": h.Object{"path": "/tmp/volumes/claim"}})}),
		object.With(h.Object{"kind": "PersistentVolumeClaim", "spec": storage.With(h.Object{"volumeName": name, "resources": h.Object{"requests": size}})}),
	}}).Output()

	labels := h.Object{"items": []h.Object{{"path": "labels", "fieldRef": h.Object{"fieldPath": "metadata.labels"}}}}
	return []h.Object{
		{"name": "disk", "emptyDir": h.Object{}},
		{"name": "memory", "emptyDir": h.Object{"medium": "Memory"}},
		{"name": "config", "configMap": h.Object{"name": name}},
		{"name": "secret", "secret": h.Object{"secretName": name, "defaultMode": 0o400}},
		{"name": "pod", "downwardAPI": labels},
		{"name": "projected", "projected": h.Object{"sources": []h.Object{{"configMap": h.Object{"name": name}}, {"downwardAPI": labels}}}},
		{"name": "host", "hostPath": h.Object{"path": "/tmp/volumes/host"}},
		{"name": "file", "hostPath": h.Object{"path": "/tmp/volumes/file", "type": "File"}},
		{"name": "claim", "persistentVolumeClaim": h.Object{"claimName": name}},
	}
}

// useVolumes goes on to print the files that the test changes.
const useVolumes = `
	cat /disk/part/value /memory/part/value /config/value /secret/value /projected/value /host/part/value /file
	stat -L -c %a /secret/value
	cat /parts/disk/value /parts/memory/value /parts/setting /parts/host/value
	for file in /config/new /secret/new /parts/host/new; do touch $file 2>&1 | grep -o Read-only; done
	echo through a part >/parts/disk/new; cat /disk/part/new
	echo to the node >/host/new; echo to the claim >/claim/new
	printf 'last words' >/dev/termination-log
	exec probe watch /pod/labels /projected/labels /parts/host/live`

func TestEveryKindOfVolume(t *testing.T) {
	cluster(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		// A claim that is bound cannot be applied again.
		volumes := publishVolumes(n, "volumes-"+string(runtime))
		mounts := []h.Object{
			{"name": "disk", "mountPath": "/parts/disk", "subPath": "part"},
			{"name": "memory", "mountPath": "/parts/memory", "subPath": "part"},
			{"name": "config", "mountPath": "/parts/setting", "subPath": "value"},
			{"name": "host", "mountPath": "/parts/host", "subPath": "part", "readOnly": true},
		}
		for _, volume := range volumes {
			mounts = append(mounts, h.Object{"name": volume["name"], "mountPath": "/" + volume["name"].(string)})
		}
		prepare := h.PodContainer("prepare", "sh", "-ec", `for kind in disk memory; do mkdir /$kind/part; echo in $kind >/$kind/part/value; done`)
		pod := n.NewPod(runtime, h.Object{"volumes": volumes, "initContainers": []h.Object{prepare.With(mounting("disk", "memory"))}},
			h.PodContainer("main", "sh", "-ec", useVolumes).With(h.Object{"volumeMounts": mounts}).Granted(runtime, 1, 1))

		pod.AwaitLog("main", "ready\n")
		h.Equal(t, "log", pod.Log("main"), "in disk\nin memory\na setting\na secret\na setting\nfrom the node\na single file\n400\n"+
			"in disk\nin memory\na setting\nfrom the node\nRead-only\nRead-only\nRead-only\nthrough a part\nready\n")
		h.Equal(t, "what the node sees", n.Sh(`cat /tmp/volumes/host/new /tmp/volumes/claim/new`), "to the node\nto the claim")

		n.Kubectl("label", "pod", pod.Name, "stage=late")
		pod.AwaitLog("main", `stage="late"`+"\n"+`stage="late"`)
		const replace = `cd /tmp/volumes/host/part; printf "$1" >next; mv next live`
		n.Sh(replace, "a new file")
		pod.AwaitLog("main", "a new file")
		n.Sh(replace, "exit 4")
		h.Equal(t, "the end", pod.AwaitEnd("main"), h.Termination{ExitCode: 4, Reason: "Error", Message: "last words"})
	})
}
