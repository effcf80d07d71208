package dev

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"skerry.io/skerry/distro/nodeconfig"
)

const devicePluginArchive = "build/device-plugin.tar"

func (c *cluster) kubernetesStages() []stage {
	stages := []stage{
		{"Loading the device plugin's image", func(ctx context.Context) error {
			_, err := c.load(ctx, filepath.Join(c.Checkout, devicePluginArchive))
			return err
		}},
		{"Waiting for the control plane", c.awaitControlPlane},
		{"Creating the Service kube-dns", c.createDNSService},
		{"Installing the chart", c.installChart},
		{"Waiting for the nodes to be Ready and to advertise their pools", c.awaitNodes},
		{"Waiting for Services and DNS", c.awaitServices},
	}
	if c.Spec.Metrics {
		stages = append(stages, stage{"Waiting for metrics-server", c.registerMetrics})
	}
	return stages
}

// create submits a manifest, and keeps it in the cluster's folder.
func (c *cluster) create(ctx context.Context, name string, manifest []byte) error {
	if err := writeFiles(c.dir, map[string][]byte{name: manifest}); err != nil {
		return err
	}
	// Validating on our side would download the API's schema.
	_, err := c.output(ctx, "kubectl", "create", "--validate=false", "--filename", c.path(name))
	return err
}

// awaitControlPlane waits for the last thing that a pod in the default namespace needs.
func (c *cluster) awaitControlPlane(ctx context.Context) error {
	return c.await(ctx, time.Second, func() error {
		_, err := c.output(ctx, "kubectl", "get", "serviceaccount/default", "configmap/kube-root-ca.crt")
		return err
	})
}

func (c *cluster) installChart(ctx context.Context) error {
	_, err := c.output(ctx, "helm", "install", "skerry", filepath.Join(c.Checkout, "helm/skerry"),
		"--namespace", "kube-system",
		"--set", "devicePlugin.image.repository=skerry.local/device-plugin",
		"--set", "devicePlugin.image.tag=dev",
		"--set", "devicePlugin.image.pullPolicy=Never")
	return err
}

func (c *cluster) awaitNodes(ctx context.Context) error {
	return c.await(ctx, time.Second, func() error {
		list, err := c.output(ctx, "kubectl", "get", "--raw", "/api/v1/nodes")
		if err != nil {
			return err
		}
		return c.Spec.nodesReady(list)
	})
}

type nodeCondition struct{ Type, Status string }

// nodesReady reads a NodeList, and says what still keeps an enclave pod from any node.
func (s *spec) nodesReady(list []byte) error {
	var nodes struct {
		Items []struct {
			Metadata struct{ Name string }
			Spec     struct{ Taints []struct{ Key string } }
			Status   struct {
				Conditions  []nodeCondition
				Allocatable map[string]string
			}
		}
	}
	if err := json.Unmarshal(list, &nodes); err != nil {
		return err
	}
	if len(nodes.Items) < s.Nodes {
		return fmt.Errorf("%d of %d nodes have registered", len(nodes.Items), s.Nodes)
	}
	pool := map[string]int{
		"skerry.io/cores":         s.Pool.Cores,
		"skerry.io/memory-blocks": int(s.Pool.Memory / nodeconfig.BlockSize),
	}
	for _, n := range nodes.Items {
		if !slices.Contains(n.Status.Conditions, nodeCondition{"Ready", "True"}) {
			return fmt.Errorf("%s is not Ready", n.Metadata.Name)
		}
		if len(n.Spec.Taints) > 0 {
			return fmt.Errorf("%s has the taint %s", n.Metadata.Name, n.Spec.Taints[0].Key)
		}
		for resource, wanted := range pool {
			if wanted > 0 && !isQuantity(n.Status.Allocatable[resource], wanted) {
				return fmt.Errorf("%s does not advertise %d of %s", n.Metadata.Name, wanted, resource)
			}
		}
	}
	return nil
}

// isQuantity allows for Kubernetes writing 2000 as "2k".
func isQuantity(quantity string, wanted int) bool {
	return quantity == strconv.Itoa(wanted) || wanted%1000 == 0 && quantity == strconv.Itoa(wanted/1000)+"k"
}
