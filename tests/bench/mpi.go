package bench

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// NetPIPESamples turns NetPIPE's table into samples: latency from small messages, bandwidth from large ones.
func NetPIPESamples(table string) (string, error) {
	const small, large = 16, 512 << 10
	var latencies, bandwidths string
	for line := range strings.Lines(table) {
		var bytes, rate, seconds float64
		if _, err := fmt.Sscan(line, &bytes, &rate, &seconds); err != nil || seconds <= 0 {
			return "", fmt.Errorf("%q is not a line of NetPIPE's table", line)
		}
		if bytes <= small {
			latencies += fmt.Sprintf("netpipe-latency %.6g\n", seconds*1e6)
		} else if bytes >= large {
			bandwidths += fmt.Sprintf("netpipe-bandwidth %.6g\n", bytes/seconds/1e6)
		}
	}
	if latencies == "" || bandwidths == "" {
		return "", errors.New("NetPIPE's table lacks small or large messages")
	}
	return latencies + bandwidths, nil
}

var hpccFigures = []struct {
	key, row string
	scale    float64
}{
	{"HPL_Tflops", "hpcc-hpl", 1e6},
	{"PTRANS_GBs", "hpcc-ptrans", 1e3},
	{"MPIRandomAccess_GUPs", "hpcc-random-access", 1e3},
	{"MPIFFT_Gflops", "hpcc-fft", 1e3},
	{"RandomlyOrderedRingLatency_usec", "hpcc-ring-latency", 1},
	{"RandomlyOrderedRingBandwidth_GBytes", "hpcc-ring-bandwidth", 1e3},
}

// HPCCSamples turns the summary in HPCC's report into samples, if its checks passed on two ranks.
func HPCCSamples(report string) (string, error) {
	summary := map[string]string{}
	for line := range strings.Lines(report) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		summary[key] = value
	}
	if summary["Success"] != "1" || summary["CommWorldProcs"] != "2" {
		return "", fmt.Errorf("HPCC did not succeed on two ranks:\n%s", report)
	}
	var samples string
	for _, figure := range hpccFigures {
		// HPCC gives -1 for what it did not measure.
		value, err := strconv.ParseFloat(summary[figure.key], 64)
		if err != nil || value <= 0 {
			return "", fmt.Errorf("HPCC did not measure %s: got %q", figure.key, summary[figure.key])
		}
		samples += fmt.Sprintf("%s %.6g\n", figure.row, value*figure.scale)
	}
	return samples, nil
}
