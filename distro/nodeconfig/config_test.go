package nodeconfig

import (
	_ "embed"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

//go:embed testdata/node.yaml
var sample string

func parse(t *testing.T, text string) *Config {
	t.Helper()
	config, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return config
}

func TestSampleIsRead(t *testing.T) {
	config := parse(t, sample)
	if config.Pool != (Pool{Cores: 2, Memory: 2 << 30}) {
		t.Errorf("pool = %+v", config.Pool)
	}
	if config.Network.Routes[0].Via != netip.MustParseAddr("10.0.0.12") {
		t.Errorf("routes = %+v", config.Network.Routes)
	}
}

func TestOtherSpellingsMeanTheSame(t *testing.T) {
	want := parse(t, sample)
	written, err := yaml.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"as written back":   string(written),
		"Windows":           "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"Kubernetes' units": strings.Replace(sample, "2GiB", "2Gi", 1),
		"Docker's units":    strings.Replace(sample, "2GiB", "2048m", 1),
		"bytes":             strings.Replace(sample, "2GiB", "2147483648", 1),
	} {
		if got := parse(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, mistake := range []struct{ right, wrong, message string }{
		{"version: 1", "version: 2\nnovelty: true", `needs "version: 1"`},
		{"version: 1", "", `needs "version: 1"`},
		{"cores:", "corse:", `"corse"`},
		{"cores: 2", "cores: 2\n  cores: 3", `"cores" already set`},
		{"cores: 2", "cores: -1", "0 or more"},
		{"cores: 2", "cores: 0", "give both"},
		{"2GiB", "200MiB", "multiple of 128MiB"},
		{"2GiB", "plenty", "like 512MiB"},
		{"node1", "Node_1", "lower-case"},
		{"10.0.0.11/24", "10.0.0.11", "10.0.0.11"},
		{"gateway: 10.0.0.1", "gateway: 10.9.0.1", "inside 10.0.0.0/24"},
		{", via: 10.0.0.12", "", "routes[0]"},
		{"10.244.1.0/24", "10.245.1.0/24", "inside kubernetes.clusterCIDR"},
	} {
		_, err := Parse([]byte(strings.Replace(sample, mistake.right, mistake.wrong, 1)))
		if err == nil || !strings.Contains(err.Error(), mistake.message) {
			t.Errorf("with %q: got %v, want an error with %q", mistake.wrong, err, mistake.message)
		}
	}
}
