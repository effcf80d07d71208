package dev

import (
	"io"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"skerry.io/skerry/distro/nodeconfig"
)

func expectError(t *testing.T, what string, err error, message string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), message) {
		t.Errorf("%s: got %v, want an error with %q", what, err, message)
	}
}

func TestBadRequestsNameTheFix(t *testing.T) {
	t.Setenv("SKERRY_CACHE", t.TempDir())
	t.Setenv(clusterVariable, "")
	for args, message := range map[string]string{
		"up --arch riscv64":                     "amd64 or arm64",
		"up --arch arm64":                       "make build ARCH=arm64",
		"up --arch amd64,arm64 --nodes 1":       "at least that many",
		"up --arch amd64,arm64 --cpu-model max": "two architectures",
		"up --firmware uefi":                    "for an amd64 node, give direct",
		"up --root-image /no/such.img":          "--root-image: stat /no/such.img",
		"up --nodes 0":                          "give 1 to",
		"up --cpus 3 --smt":                     "even number",
		"up --numa 3":                           "divides the node's 4 cores",
		"up --memory lots":                      "like 512MiB",
		"up --pool-cores 4":                     "boot core",
		"up --smt --pool-cores 2":               "2 of 2 cores",
		"up --pool-memory 4GiB":                 "lower --pool-memory",
		"up --pool-memory 100MiB":               "multiple of 128MiB",
		"up --cpu-manager-policy Static":        "none or static",
		"up":                                    "make build",
		"exec -- true":                          "skerry dev up",
		"stop":                                  "unknown command",
	} {
		command := Command()
		command.SetArgs(strings.Fields(args))
		command.SetOut(io.Discard)
		command.SetErr(io.Discard)
		expectError(t, args, command.Execute(), message)
	}
}

func TestPoolTakesHalfOfWhatIsNotSized(t *testing.T) {
	const unset = -1
	for _, test := range []struct {
		spec spec
		// given holds unset where the user gave no flag.
		given, want nodeconfig.Pool
	}{
		{spec{CPUs: 4, Memory: 4 << 30}, nodeconfig.Pool{Cores: unset, Memory: unset}, nodeconfig.Pool{Cores: 2, Memory: 2 << 30}},
		{spec{CPUs: 8, SMT: true, Memory: 1100 << 20}, nodeconfig.Pool{Cores: unset, Memory: unset}, nodeconfig.Pool{Cores: 2, Memory: 512 << 20}},
		{spec{CPUs: 4, Memory: 4 << 30}, nodeconfig.Pool{Cores: 3, Memory: unset}, nodeconfig.Pool{Cores: 3, Memory: 2 << 30}},
		{spec{CPUs: 4, Memory: 4 << 30}, nodeconfig.Pool{Cores: 0, Memory: unset}, nodeconfig.Pool{}},
		{spec{CPUs: 4, Memory: 4 << 30}, nodeconfig.Pool{Cores: unset, Memory: 0}, nodeconfig.Pool{}},
		{spec{CPUs: 1, Memory: 4 << 30}, nodeconfig.Pool{Cores: unset, Memory: unset}, nodeconfig.Pool{}},
	} {
		s := test.spec
		s.Pool = nodeconfig.Pool{Cores: max(test.given.Cores, 0), Memory: max(test.given.Memory, 0)}
		s.fillPool(test.given.Cores != unset, test.given.Memory != unset)
		if s.Pool != test.want {
			t.Errorf("%+v with %+v: pool %+v, want %+v", test.spec, test.given, s.Pool, test.want)
		}
	}
}

func TestEveryNodeOfTheLargestClusterAcceptsItsConfiguration(t *testing.T) {
	c := &cluster{Spec: spec{Nodes: maxNodes, Kubernetes: true, Online: true, Pool: nodeconfig.Pool{Cores: 1, Memory: 1 << 30}}}
	for _, n := range c.nodes() {
		text, err := yaml.Marshal(n.config())
		if err != nil {
			t.Fatal(err)
		}
		config, err := nodeconfig.Parse(text)
		if err != nil {
			t.Fatalf("%s: %v", n.name(), err)
		}
		if routes := config.Network.Routes; len(routes) != maxNodes {
			t.Errorf("%s has %d routes, want one to Services and one to each other node's pods", n.name(), len(routes))
		}
	}
}

func TestTopologyReachesQEMU(t *testing.T) {
	c := &cluster{Checkout: "/a,b", Spec: spec{Arches: []string{"amd64"}, Nodes: 1, CPUs: 8, SMT: true, NUMANodes: 2, Memory: 2 << 30}}
	args := c.nodes()[0].qemuArgs()
	for _, want := range []string{
		"8,sockets=2,cores=2,threads=2",
		"memory-backend-ram,id=memory1,size=1073741824",
		"node,nodeid=1,memdev=memory1,cpus=4-7",
		"if=none,id=root,format=raw,readonly=on,file=/a,,b/build/amd64/node.img",
	} {
		if !slices.Contains(args, want) {
			t.Errorf("%q is not in %q", want, args)
		}
	}
}

func TestOnlyArm64NodesGetTheMonitorAndItsIOMMU(t *testing.T) {
	c := &cluster{Spec: spec{Arches: []string{"amd64", "arm64"}, Nodes: 3, CPUs: 2, NUMANodes: 1}}
	for _, noMonitor := range []bool{false, true} {
		c.Spec.NoMonitor = noMonitor
		for _, n := range c.nodes() {
			line, want := strings.Join(n.qemuArgs(), " "), n.number == 2 && !noMonitor
			protected := strings.Count(line, "iommu_platform=on") == strings.Count(line, "-device")
			if strings.Contains(line, "build/arm64/monitor.img") != want || strings.Contains(line, "smmuv3") != want || protected != want {
				t.Errorf("%s, with --no-monitor=%t: %s", n.name(), noMonitor, line)
			}
		}
	}
}
