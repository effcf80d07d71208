package bench

import (
	"strings"
	"testing"
)

func TestNetPIPESamples(t *testing.T) {
	const small, middle, large = "       8 30.5   0.00000200\n", "    4096 3125.0   0.00001000\n", " 1000000 7629.4   0.00100000\n"
	got, err := NetPIPESamples(small + middle + large)
	if got != "netpipe-latency 2\nnetpipe-bandwidth 1000\n" || NewReport("test").Add(Kitten, got, "") != nil {
		t.Errorf("got %q, %v", got, err)
	}
	for _, table := range []string{"", small + middle, middle + large, small + large + "aborted\n", small + "1000000 0 0\n"} {
		if _, err := NetPIPESamples(table); err == nil {
			t.Errorf("%q was accepted", table)
		}
	}
}

func TestHPCCSamples(t *testing.T) {
	const summary = `Success=1
CommWorldProcs=2
HPL_Tflops=0.0001
PTRANS_GBs=0.2
MPIRandomAccess_GUPs=0.003
MPIFFT_Gflops=0.04
RandomlyOrderedRingLatency_usec=5
RandomlyOrderedRingBandwidth_GBytes=0.6
`
	const want = "hpcc-hpl 100\nhpcc-ptrans 200\nhpcc-random-access 3\nhpcc-fft 40\nhpcc-ring-latency 5\nhpcc-ring-bandwidth 600\n"
	got, err := HPCCSamples(summary)
	if got != want || NewReport("test").Add(Kitten, got, "") != nil {
		t.Errorf("got %q, %v", got, err)
	}
	for line := range strings.Lines(summary) {
		key, _, _ := strings.Cut(line, "=")
		for _, replacement := range []string{"", key + "=-1\n"} {
			if _, err := HPCCSamples(strings.Replace(summary, line, replacement, 1)); err == nil {
				t.Errorf("%q in place of %q was accepted", replacement, line)
			}
		}
	}
}
