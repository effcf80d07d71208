package stdio

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func pipes(t *testing.T) (*Streams, []*os.File) {
	streams, theirs, err := Pipes()
	require.NoError(t, err)
	t.Cleanup(func() {
		streams.Close()
		for _, end := range theirs {
			end.Close()
		}
	})
	return streams, theirs
}

func next(t *testing.T, output *Output, limit int) string {
	data, err := output.Next(limit)
	require.NoError(t, err)
	return string(data)
}

func TestLateReaderGetsEverythingAndThenTheEnd(t *testing.T) {
	streams, theirs := pipes(t)
	_, err := theirs[1].WriteString("no newline")
	require.NoError(t, err)
	streams.WindDown()

	// The writers stay open, as a background child would keep them.
	start := time.Now()
	require.Empty(t, next(t, streams.Stderr, 8))
	require.Greater(t, time.Since(start), linger/2)
	require.Equal(t, "no newli", next(t, streams.Stdout, 8))
	require.Equal(t, "ne", next(t, streams.Stdout, 8))
	require.False(t, streams.Drained())
	require.Empty(t, next(t, streams.Stdout, 8))
	require.True(t, streams.Drained())
}

func TestTalkativeChildCannotProlongTheStream(t *testing.T) {
	streams, theirs := pipes(t)
	require.NoError(t, streams.Stdout.file.SetReadDeadline(time.Now()))
	page := make([]byte, 4096)
	for total := 0; ; total += len(page) {
		_, err := theirs[1].Write(page)
		require.NoError(t, err)
		if next(t, streams.Stdout, len(page)) == "" {
			require.Equal(t, maxLeftover, total)
			return
		}
		require.Less(t, total, maxLeftover)
	}
}

func TestExitReleasesABlockedWriter(t *testing.T) {
	streams, _ := pipes(t)
	time.AfterFunc(10*time.Millisecond, streams.WindDown)
	_, err := streams.Write(make([]byte, 2*maxLeftover))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}
