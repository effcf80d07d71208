package harness

import _ "embed"

// NoisyNeighbour is a script that churns a node from "ready" until /tmp/quiet appears.
//
//go:embed neighbour.sh
var NoisyNeighbour string
