package vm

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"skerry.io/skerry/rootfs/protocol"
)

func TestFramesAreCountedHoweverTheyAreCut(t *testing.T) {
	empty, full := make([]byte, frameHeaderSize), make([]byte, frameHeaderSize+256)
	full[2] = 1
	stream := bytes.Repeat(slices.Concat(empty, full), 3)
	for size := 1; size <= len(stream); size++ {
		var counter frameCounter
		for piece := range slices.Chunk(stream, size) {
			counter.scan(piece)
		}
		require.EqualValues(t, 6, counter.count.Load(), "in pieces of %d bytes", size)
	}
}

func TestAnAgentMayAnswerEveryRequest(t *testing.T) {
	agent, err := newFixture(t, "boot").prepare().Boot(t.Context())
	require.NoError(t, err)
	for range 3 * spareFrames {
		_, err := agent.Check(t.Context(), &protocol.CheckRequest{})
		require.NoError(t, err)
	}
}

func TestAnAgentThatBabblesEndsItsVM(t *testing.T) {
	f := newFixture(t, "babble")
	_, err := f.prepare().Boot(t.Context())
	require.ErrorIs(t, err, errUnasked)
	f.requireEnclaveEnded()
}
